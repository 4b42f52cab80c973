#pragma once

#include "util/json_fwd.hpp"

#include <string>

namespace armdyno {

// One chat turn: with --prompts, the app's median request.
struct Workload {
  int prompt_tokens = 256;
  int generate_tokens = 128;
  int requests = 0;             // in the app's log; none for the built-in turn
  int shared_prefix_tokens = 0; // that all of them start with
  int reused_tokens = 0;        // of a prompt, those that the server still holds from the request before
  // The messages and tools that all requests start with, as the JSON text of a chat request; empty if none.
  std::string shared_prefix;

  int new_tokens() const { return prompt_tokens - reused_tokens; }
};
ARMDYNO_DECLARE_JSON(Workload);

} // namespace armdyno
