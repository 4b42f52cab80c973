#include "model/gguf_writer.hpp"

#include "util/error.hpp"

#include <algorithm>

namespace armdyno {

GgufWriter::GgufWriter(const fs::path& path) : m_file(path), m_metadata(gguf_init_empty()) {}

void GgufWriter::declare(const std::string& name, ggml_type type, const std::vector<int64_t>& shape) {
  if (m_header_written || name.size() >= GGML_MAX_NAME || shape.empty() || shape.size() > GGML_MAX_DIMS ||
      shape[0] % ggml_blck_size(type) != 0 || gguf_find_tensor(metadata(), name.c_str()) >= 0) {
    throw std::logic_error(fmt::format("the tensor {} cannot be declared as {}", name, ggml_type_name(type)));
  }
  ggml_tensor tensor{};
  tensor.type = type;
  ggml_set_name(&tensor, name.c_str());
  std::ranges::fill(tensor.ne, 1);
  std::ranges::copy(shape, tensor.ne);
  tensor.nb[0] = ggml_type_size(type);
  tensor.nb[1] = ggml_row_size(type, shape[0]);
  for (int dimension = 2; dimension < GGML_MAX_DIMS; ++dimension) {
    tensor.nb[dimension] = tensor.nb[dimension - 1] * tensor.ne[dimension - 1];
  }
  gguf_add_tensor(metadata(), &tensor);
}

void GgufWriter::write_header() {
  if (std::exchange(m_header_written, true)) {
    return;
  }
  // Copied from another file, these would misdescribe this one: it is whole, and has the default alignment.
  for (const char* key : {GGUF_KEY_GENERAL_ALIGNMENT, "split.no", "split.count", "split.tensors.count"}) {
    gguf_remove_key(metadata(), key);
  }
  std::string header(gguf_get_meta_size(metadata()), '\0');
  gguf_get_meta_data(metadata(), header.data());
  m_file.write(header);
}

void GgufWriter::write(std::string_view bytes) {
  write_header();
  while (!bytes.empty()) {
    if (m_tensor == gguf_get_n_tensors(metadata())) {
      throw std::logic_error("more bytes were written to a GGUF than its tensors hold");
    }
    const auto part = bytes.substr(0, gguf_get_tensor_size(metadata(), m_tensor) - m_tensor_bytes_written);
    m_file.write(part);
    m_tensor_bytes_written += part.size();
    bytes.remove_prefix(part.size());
    pad_finished_tensors();
  }
}

void GgufWriter::pad_finished_tensors() {
  while (m_tensor < gguf_get_n_tensors(metadata()) &&
         m_tensor_bytes_written == gguf_get_tensor_size(metadata(), m_tensor)) {
    const uint64_t padded = GGML_PAD(m_tensor_bytes_written, gguf_get_alignment(metadata()));
    m_file.write(std::string(padded - m_tensor_bytes_written, '\0'));
    m_tensor_bytes_written = 0;
    ++m_tensor;
  }
}

void GgufWriter::commit() {
  write_header();
  if (m_tensor != gguf_get_n_tensors(metadata())) {
    throw std::logic_error(fmt::format("the tensor {} was not written", gguf_get_tensor_name(metadata(), m_tensor)));
  }
  m_file.commit();
}

} // namespace armdyno
