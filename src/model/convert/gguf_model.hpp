#pragma once

#include "model/convert/tensor_stream.hpp"
#include "model/gguf/header.hpp"

namespace armdyno {

// A language model that the user already has as GGUF, in one file or several.
class GgufModel {
public:
  // Anything else, such as an adapter or an incomplete set of parts, is an InputError.
  explicit GgufModel(const std::vector<fs::path>& parts);

  bool is_quantized() const { return m_quantized; }
  // Whether it is one file, and quantized or F16.
  bool is_ready() const { return m_ready; }
  // As one file, with F16 in place of BF16 and F32 unless it is quantized.
  void rewrite(const fs::path& output, const std::string& name) const;

private:
  GgufHeader m_first;
  std::vector<TensorTransfer> m_tensors;
  bool m_quantized = false;
  bool m_ready = false;
};

} // namespace armdyno
