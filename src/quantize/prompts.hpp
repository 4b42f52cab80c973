#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace armdyno {

struct Message {
  std::string role;
  std::string content;
};

// The messages up to the point where the model should answer.
using Prompt = std::vector<Message>;

// Reads --prompts: chat JSONL, or plain text with one prompt to a line. Throws InputError, naming the line.
std::vector<Prompt> read_prompts(const std::filesystem::path& path);

// Each prompt's length in this model's tokens, chat template included.
std::vector<int> prompt_lengths(const std::filesystem::path& gguf, const std::vector<Prompt>& prompts);

} // namespace armdyno
