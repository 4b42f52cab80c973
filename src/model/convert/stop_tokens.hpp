#pragma once

#include "model/source/json_section.hpp"

#include <gguf.h>

namespace armdyno {

// The ids at which transformers ends a reply, from config.json and generation_config.json.
std::vector<int> read_stop_tokens(const JsonSection& config, const JsonSection& generation);

// Makes llama.cpp stop at each of them too. `metadata` already holds the vocabulary. It has room for five besides
// the end-of-sequence token and those that llama.cpp knows by their text; a note names any others.
void write_stop_tokens(const std::vector<int>& ids, gguf_context* metadata);

} // namespace armdyno
