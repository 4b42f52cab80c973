#pragma once

#include "model/convert/architecture.hpp"
#include "model/convert/python_converter.hpp"
#include "model/convert/vocabulary.hpp"

#include <ggml-cpp.h>

namespace armdyno {

// Turns a Hugging Face checkpoint into an F16 GGUF, natively or through llama.cpp's converter.
class CheckpointConverter {
public:
  // Reads the settings files alone, so an unusable model is refused before its weights are needed.
  explicit CheckpointConverter(ModelFolder folder);

  void convert(const FileNames& weights, const std::string& name, const fs::path& output) const;

private:
  ModelFolder m_folder;
  Architecture m_architecture;
  Vocabulary m_vocabulary;
  gguf_context_ptr m_sampling;
  std::optional<PythonConverter> m_python;
};

} // namespace armdyno
