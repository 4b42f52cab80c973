#pragma once

#include "workload/request.hpp"

#include <filesystem>

namespace armdyno {

struct PromptLog {
  std::vector<Request> requests;  // never empty
  std::vector<std::string> notes; // what was set aside, or taken on trust
};

// Reads the forms in docs/requests.md. Text that cannot be used is an InputError that names its line and key.
PromptLog parse_prompts(std::string_view text, const std::filesystem::path& name);
// Reads --prompts, and prints the notes.
std::vector<Request> read_prompts(const std::filesystem::path& path);

struct SplitPrompts {
  std::vector<Request> scored; // those that judge: about half, up to 32, from all over the log and in its order
  std::vector<Request> calibration;
};

// No request is in both parts, even if the log repeats it. Consecutive turns of a conversation stay together, a few
// at a time, so that they reuse each other's prompts as they did in the app.
SplitPrompts split_prompts(const std::vector<Request>& prompts);

} // namespace armdyno
