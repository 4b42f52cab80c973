#pragma once

#include "model/source/json_section.hpp"

#include <gguf.h>

#include <map>

namespace armdyno {

// Rotary position embedding.
struct Rope {
  float base = 0;
  std::optional<float> sliding_base; // for sliding-window layers
  std::string scaling;               // empty, "linear", "yarn" or "llama3"
  float factor = 1;
  int original_context = 0;
  float low_frequency_factor = 1; // these two for llama3
  float high_frequency_factor = 1;
  std::map<std::string, float> yarn; // by the ends of llama.cpp's keys
};

// Reads the keys of transformers 4 (rope_theta, rope_scaling) or 5 (rope_parameters).
Rope parse_rope(const JsonSection& config, int context);
void write_rope(const Rope& rope, const std::string& architecture, gguf_context* metadata);
// What Llama 3's scaling divides each frequency by, which llama.cpp takes as a tensor. Empty for other kinds.
std::vector<float> frequency_divisors(const Rope& rope, int head_size);

} // namespace armdyno
