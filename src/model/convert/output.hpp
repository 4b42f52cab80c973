#pragma once

#include "model/gguf/writer.hpp"

#include <optional>

namespace armdyno {

// The GGUF that a conversion is to write.
struct GgufOutput {
  fs::path path;
  std::optional<ggml_type> type; // of its matrices: F16 or BF16. Empty keeps the model's own.
  GgufWriter::Check check;
};

} // namespace armdyno
