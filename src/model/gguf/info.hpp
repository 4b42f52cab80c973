#pragma once

#include <ggml.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace armdyno {

struct GgufTensor {
  std::string name;
  ggml_type type = GGML_TYPE_F32;
  int64_t columns = 0; // the length of a row, along which blocks run
  int64_t rows = 0;    // all other dimensions together
  uint64_t offset = 0; // from the start of the file
  uint64_t bytes = 0;
};

struct GgufInfo {
  std::string architecture;
  std::string name;
  std::string file_type; // llama-quantize's name, such as "Q4_K_M"; empty if not stated
  uint64_t file_bytes = 0;
  int layers = 0;
  int trained_context = 0;
  double active_expert_share = 1;      // of a mixture of experts, the part that one token uses
  uint64_t f16_kv_bytes_per_token = 0; // over all layers
  std::vector<GgufTensor> tensors;

  const GgufTensor* find(std::string_view tensor) const;
  bool is_quantized() const;
  // "BF16", "F16" or "F32" by most of the weights or, if it is quantized, `file_type` where that says so.
  std::string weight_type() const;
  // The matrices that each generated token multiplies by: the output head, tied or not, and no lookup tables.
  std::vector<GgufTensor> multiplied_tensors() const;
  // What those come to for one token.
  uint64_t bytes_read_per_token() const;
  uint64_t weights_per_token() const;
};

class GgufHeader;
GgufInfo describe_gguf(const GgufHeader& header);

// Reads the header alone. A damaged or cut-short file is an InputError. Any part of a split model gives the
// whole model: the size and tensors of all parts, each tensor with its offset in its own part.
GgufInfo read_gguf_info(const std::filesystem::path& path);

// As llama-quantize spells it, such as "Q4_K".
std::string type_label(ggml_type type);

} // namespace armdyno
