#pragma once

#include "model/convert/output.hpp"
#include "model/convert/tensor_stream.hpp"
#include "model/gguf/header.hpp"

namespace armdyno {

// A language model that the user already has as GGUF, in one file or several.
class GgufModel {
public:
  // Anything else, such as an adapter or an incomplete set of parts, is an InputError.
  explicit GgufModel(const std::vector<fs::path>& parts);

  const gguf_context* metadata() const { return m_headers[0].get(); }
  const std::vector<TensorTransfer>& tensors() const { return m_tensors; }
  bool is_quantized() const;
  // As one file. A quantized model takes no `output.type`.
  void rewrite(const GgufOutput& output, const std::string& name) const;

private:
  std::vector<GgufHeader> m_headers;
  std::vector<TensorTransfer> m_tensors;
};

// Sets general.file_type for a model whose matrices are F32, F16 or BF16.
void write_file_type(ggml_type type, gguf_context* metadata);

} // namespace armdyno
