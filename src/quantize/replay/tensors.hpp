#pragma once

#include "linalg/matrix.hpp"
#include "model/gguf/header.hpp"
#include "util/file.hpp"

namespace armdyno {

inline const std::string k_embedding_tensor = "token_embd.weight";
inline const std::string k_separate_head_tensor = "output.weight";

// The tensors of the file being quantized. Each is mapped only while it is read, so that the file takes no memory.
class SourceTensors {
public:
  explicit SourceTensors(fs::path path);

  const GgufHeader& header() const { return m_header; }
  // Null if the file has none of this name.
  const GgufTensor* find(std::string_view name) const;
  bool head_is_tied() const { return find(k_separate_head_tensor) == nullptr; }
  // As find(), but the embedding answers for a tied head. Throws InputError if there is none.
  const GgufTensor& at(std::string_view name) const;

  std::string bytes(const GgufTensor& tensor) const;
  // Throws InputError if a value is not finite.
  Matrix values(std::string_view name) const;

private:
  fs::path m_path;
  GgufHeader m_header;
};

} // namespace armdyno
