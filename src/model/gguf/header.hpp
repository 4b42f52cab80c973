#pragma once

#include "model/gguf/info.hpp"

#include <ggml-cpp.h>

#include <optional>
#include <string_view>

namespace armdyno {

constexpr uint64_t k_max_gguf_header_bytes = 256U << 20U;
constexpr uint64_t k_max_tensors = 50'000;
constexpr uint64_t k_max_gguf_keys = 10'000;

// A GGUF's metadata and tensor table. Unlike ggml's getters, which abort on a value of another type, these
// treat such a value as missing.
class GgufHeader {
public:
  // `bytes` is the whole file, and need not outlive this. Throws an InputError that names `source` unless
  // the header is sound and every tensor lies inside the file.
  GgufHeader(std::string_view bytes, const std::string& source);
  explicit GgufHeader(const std::filesystem::path& path);

  const gguf_context* get() const { return m_context.get(); }
  uint64_t file_bytes() const { return m_file_bytes; }
  const std::vector<GgufTensor>& tensors() const { return m_tensors; }
  // Starts with the row length.
  std::vector<int64_t> shape(size_t tensor) const;

  std::optional<std::string> text(const std::string& key) const;
  // An integer from 0 to INT32_MAX. Of an array, such as one with a value for each layer, item `index`.
  std::optional<int> count(const std::string& key, size_t index = 0) const;

private:
  void list_tensors(const std::string& source);

  gguf_context_ptr m_context;
  uint64_t m_file_bytes;
  std::vector<GgufTensor> m_tensors;
};

} // namespace armdyno
