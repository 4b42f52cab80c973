#pragma once

#include "results/run.hpp"

namespace armdyno {

// What all of the app's requests start with, as the shipped files hold it. Keys keep their order.
struct AppPrefix {
  std::string body = R"({"messages":[]})"; // a chat request, as JSON
  std::string requests; // two lines of JSON that differ right after the prefix; empty if nothing is shared
};

// Throws InputError if the run's is no chat request.
AppPrefix app_prefix(const Workload& workload);

} // namespace armdyno
