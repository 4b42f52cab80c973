#pragma once

#include "workload/request.hpp"

#include <filesystem>

namespace armdyno {

// Why a request cannot reuse what the runtime computed for the one before it.
enum class ReuseBreak {
  changing_system_prompt, // such as a timestamp or an id, with unchanged text after it
  reordered_tools,        // the same tools, or their keys, in another order
  changing_tools,
  sliding_history, // old turns leave the start of the conversation
  dropped_tool_round,
  dropped_thinking, // by the app, where the model's template would keep it
  edited_history,
};

struct ReuseLoss {
  ReuseBreak cause;
  int pairs = 0;  // of those compared, how many it affects
  int tokens = 0; // the median that each of them computes again, were the other causes fixed
  // The first of them, with the prompts' text around where this cause makes them differ.
  int line = 0;
  int previous_line = 0;
  std::string before;
  std::string after;
};

struct PromptReuse {
  int pairs = 0;                 // of consecutive requests: up to 128, spread over the log
  int prompt_tokens = 0;         // the median
  int reused_tokens = 0;         // the median that a prompt shares with the one before it
  std::vector<ReuseLoss> losses; // the costliest first; none for a healthy log
};

// Needs only the GGUF's vocabulary and template. Throws InputError if the template refuses a request.
PromptReuse find_prompt_reuse(const std::filesystem::path& gguf, const std::vector<Request>& requests);

} // namespace armdyno
