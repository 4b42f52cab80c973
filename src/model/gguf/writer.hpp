#pragma once

#include "util/file.hpp"

#include <ggml-cpp.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

namespace armdyno {

// Streams a GGUF to disk: set the metadata and declare every tensor, then write their bytes in that order.
class GgufWriter {
public:
  // Is given the whole file before it is published, and may throw.
  using Check = std::function<void(const fs::path&)>;

  explicit GgufWriter(const fs::path& path);

  // For gguf_set_val_* and gguf_set_kv, before the first write().
  gguf_context* metadata() { return m_metadata.get(); }
  // `shape` starts with the row length, as in ggml.
  void declare(const std::string& name, ggml_type type, const std::vector<int64_t>& shape);
  // Any part of the current tensor. Padding is added where one ends.
  void write(std::string_view bytes);
  // Instead of write(): any part of any tensor, counted in the order declared. Safe from any thread.
  void write_at(int64_t tensor, uint64_t offset, std::string_view bytes);
  // Publishes the file; every declared byte must have been written.
  void commit(const Check& check = {});

private:
  void write_header();

  fs::path m_path;
  AtomicFile m_file;
  gguf_context_ptr m_metadata;
  std::mutex m_header_mutex;
  uint64_t m_header_bytes = 0; // until it is written
  std::atomic<uint64_t> m_bytes_owed = 0;
  int64_t m_current_tensor = 0;
  uint64_t m_current_offset = 0;
};

} // namespace armdyno
