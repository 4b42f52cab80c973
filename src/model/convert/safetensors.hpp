#pragma once

#include <ggml.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace armdyno {

constexpr uint64_t k_max_safetensors_header_bytes = 25'000'000; // the hub's own limit

struct StoredTensor {
  std::string name;
  std::string dtype;
  std::optional<ggml_type> type; // empty unless it is F32, F16 or BF16
  std::vector<int64_t> shape;    // ends with the row length, as in PyTorch
  uint64_t offset = 0;           // from the start of the file
};

// The tensors of a whole safetensors file. Throws an InputError that names `source` unless each lies inside it.
std::vector<StoredTensor> parse_safetensors(std::string_view bytes, const std::string& source);

} // namespace armdyno
