#pragma once

#include "util/file.hpp"

#include <ggml.h>

namespace armdyno {

// llama.cpp's convert_hf_to_gguf.py, for the families that armdyno does not convert itself.
class PythonConverter {
public:
  // Finds it, and checks that it can start and knows `model_class`. If not, the InputError begins with `need`,
  // which says why it is needed, and its remedy says how to get it.
  PythonConverter(const std::string& model_class, const std::string& need);

  // Writes `output` in place, so a failure leaves a part of it. It would read braces in the file's name as a template.
  void convert(const fs::path& folder, const std::string& name, ggml_type type, uint64_t expected_bytes,
               const fs::path& output) const;

private:
  std::string m_need;
  std::string m_python;
  fs::path m_script;
};

} // namespace armdyno
