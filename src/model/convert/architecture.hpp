#pragma once

#include "model/convert/rope.hpp"
#include "model/source/model_folder.hpp"

#include <gguf.h>

namespace armdyno {

constexpr int k_max_layers = 1024;
constexpr int k_max_vocabulary = 2'000'000;

// config.json, with the text model's keys of a multimodal one brought to the top. Throws an InputError for a
// model that no converter could make a usable GGUF of.
JsonSection read_config(const ModelFolder& folder);
// Such as "LlamaForCausalLM", also for its LlamaModel and FSDPLlamaForCausalLM.
// Empty if it is not stated and cannot be told from model_type.
std::string model_class(const JsonSection& config);

// What config.json says about a model of a family that armdyno converts itself.
struct Architecture {
  std::string name; // llama.cpp's: llama, smollm3, qwen2, qwen3, gemma3, granite or lfm2
  int layers = 0;
  int context = 0;
  int width = 0;
  int feed_forward_width = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int vocabulary = 0;
  float norm_epsilon = 0;
  bool needs_own_head = false;
  Rope rope;
  int sliding_window = 0;              // 0: every layer attends to everything
  int sliding_period = 0;              // the last layer of each such run attends to everything
  std::map<std::string, float> scales; // by the ends of llama.cpp's keys
  bool fuses_gate_and_up = false;
  bool rotates = true;                 // false: attention is given no positions
  std::vector<int32_t> layer_kv_heads; // of a hybrid: 0 for a layer with a convolution in place of attention
  int convolution_length = 0;

  bool is_llama() const { return name == "llama" || name == "smollm3" || is_granite(); }
  bool is_granite() const { return name == "granite"; }
  bool is_lfm2() const { return name == "lfm2"; }
  bool is_gemma() const { return name == "gemma3"; }
};

// Throws Unsupported for other families, and an InputError for impossible values.
Architecture parse_architecture(const JsonSection& config);
void write_architecture(const Architecture& model, gguf_context* metadata);

} // namespace armdyno
