#pragma once

#include "workload/request.hpp"

#include <filesystem>

namespace armdyno {

// A log in one model's tokens, as llama-server counts them.
struct RequestSummary {
  int requests = 0;
  int prompt_tokens = 0; // the median
  int longest_prompt_tokens = 0;
  int longest_line = 0;
  std::optional<int> answer_tokens; // the median, of the requests that have an expected answer
  // If most requests have the same system prompt and tools, the next three are of those alone.
  double sharing = 1; // their share of the log
  int shared_prefix_tokens = 0;
  // A body, as in Request, of the leading messages, the tools and whatever else shapes the prompt's start. It always
  // has "messages", which may be empty.
  std::string shared_body;
  bool tools_left_out = false; // the model's template does not show it the tools
};

// Of a log with over 256 requests, it renders that many, evenly spread, with those that judge and those of the most
// bytes. `requests` is not empty. Throws InputError if the template refuses one.
RequestSummary summarize_requests(const std::filesystem::path& gguf, const std::vector<Request>& requests);

// As in "30 requests, 1,216 tokens in (1,197 shared), 29 out".
std::string describe(const RequestSummary& summary);

} // namespace armdyno
