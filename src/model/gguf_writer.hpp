#pragma once

#include "util/file.hpp"

#include <ggml-cpp.h>

#include <string_view>
#include <vector>

namespace armdyno {

// Streams a GGUF to disk: set the metadata and declare every tensor, then write their bytes in that order.
class GgufWriter {
public:
  explicit GgufWriter(const fs::path& path);

  // For gguf_set_val_* and gguf_set_kv, before the first write().
  gguf_context* metadata() { return m_metadata.get(); }
  // `shape` starts with the row length, as in ggml.
  void declare(const std::string& name, ggml_type type, const std::vector<int64_t>& shape);
  // Any part of the current tensor. Padding is added where one ends.
  void write(std::string_view bytes);
  // Publishes the file; every declared byte must have been written.
  void commit();

private:
  void write_header();
  void pad_finished_tensors();

  AtomicFile m_file;
  gguf_context_ptr m_metadata;
  bool m_header_written = false;
  int64_t m_tensor = 0;
  uint64_t m_tensor_bytes_written = 0;
};

} // namespace armdyno
