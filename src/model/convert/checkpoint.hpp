#pragma once

#include "model/convert/architecture.hpp"
#include "model/convert/output.hpp"
#include "model/convert/python_converter.hpp"
#include "model/convert/tensor_stream.hpp"
#include "model/convert/vocabulary.hpp"

#include <ggml-cpp.h>

namespace armdyno {

// Turns a Hugging Face checkpoint into a GGUF, natively or through llama.cpp's converter.
class CheckpointConverter {
public:
  // Reads the settings files alone, so an unusable model is refused before its weights are needed.
  explicit CheckpointConverter(ModelFolder folder);

  void convert(const FileNames& weights, const std::string& name, const GgufOutput& output) const;

private:
  void write_settings(const std::string& name, ggml_type type, gguf_context* metadata) const;
  void finish(std::vector<TensorTransfer> tensors, GgufWriter& writer, const std::string& name) const;

  ModelFolder m_folder;
  std::vector<int> m_stop_tokens;
  bool m_is_tied = false;
  Architecture m_architecture;
  Vocabulary m_vocabulary;
  gguf_context_ptr m_sampling;
  std::optional<PythonConverter> m_python;
};

} // namespace armdyno
