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
  uint64_t bytes = 0;
};

// The tensors of a whole safetensors file. Throws an InputError that names `source` unless each lies inside it.
std::vector<StoredTensor> parse_safetensors(std::string_view bytes, const std::string& source);

// Whether `start`, the first bytes of a file, is enough for parse_safetensors_header to read or refuse it.
bool holds_safetensors_header(std::string_view start);
std::vector<StoredTensor> parse_safetensors_header(std::string_view start, const std::string& source);

} // namespace armdyno
