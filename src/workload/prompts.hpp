#pragma once

#include "util/json_fwd.hpp"

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace armdyno {

struct Message {
  std::string role;
  std::string content;

  auto operator<=>(const Message&) const = default;
};
ARMDYNO_DECLARE_JSON(Message);

// The messages up to the point where the model should answer.
using Request = std::vector<Message>;

// One message from the user.
Request user_request(std::string_view text);

// Reads --prompts: chat JSONL, or plain text with one prompt to a line. Throws InputError, naming the line.
std::vector<Request> read_prompts(const std::filesystem::path& path);
std::vector<Request> parse_prompts(std::string_view text, const std::filesystem::path& name);

struct SplitPrompts {
  std::vector<Request> scored; // a few, from all over the file
  std::vector<Request> calibration;
};

// No prompt is in both parts, even if the file repeats it.
SplitPrompts split_prompts(const std::vector<Request>& prompts);

// Each prompt's length in this model's tokens, chat template included.
std::vector<int> prompt_lengths(const std::filesystem::path& gguf, const std::vector<Request>& prompts);

} // namespace armdyno
