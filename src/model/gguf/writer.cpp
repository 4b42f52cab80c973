#include "model/gguf/writer.hpp"

#include "model/disk_space.hpp"
#include "util/error.hpp"

#include <algorithm>
#include <unistd.h>

namespace armdyno {

GgufWriter::GgufWriter(const fs::path& path) : m_path(path), m_file(path), m_metadata(gguf_init_empty()) {}

void GgufWriter::declare(const std::string& name, ggml_type type, const std::vector<int64_t>& shape) {
  if (m_header_bytes > 0 || name.size() >= GGML_MAX_NAME || shape.empty() || shape.size() > GGML_MAX_DIMS ||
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
  m_bytes_owed += ggml_nbytes(&tensor);
}

void GgufWriter::write_header() {
  const std::scoped_lock lock(m_header_mutex);
  if (m_header_bytes > 0) {
    return;
  }
  // Copied from another file, these would misdescribe this one: it is whole, and has the default alignment.
  for (const char* key : {GGUF_KEY_GENERAL_ALIGNMENT, "split.no", "split.count", "split.tensors.count"}) {
    gguf_remove_key(metadata(), key);
  }
  std::string header(gguf_get_meta_size(metadata()), '\0');
  gguf_get_meta_data(metadata(), header.data());
  uint64_t file_bytes = header.size();
  for (int64_t tensor = 0; tensor < gguf_get_n_tensors(metadata()); ++tensor) {
    file_bytes += GGML_PAD(gguf_get_tensor_size(metadata(), tensor), gguf_get_alignment(metadata()));
  }
  require_disk_space(m_path, file_bytes);
  m_file.write(header);
  // This also supplies the zeros between tensors.
  if (ftruncate(m_file.fd().get(), static_cast<off_t>(file_bytes)) != 0) {
    throw_errno("write " + m_path.string());
  }
  m_header_bytes = header.size();
}

void GgufWriter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    if (m_current_tensor == gguf_get_n_tensors(metadata())) {
      throw std::logic_error("more bytes were written to a GGUF than its tensors hold");
    }
    const uint64_t tensor_bytes = gguf_get_tensor_size(metadata(), m_current_tensor);
    const auto part = bytes.substr(0, tensor_bytes - m_current_offset);
    write_at(m_current_tensor, m_current_offset, part);
    bytes.remove_prefix(part.size());
    m_current_offset += part.size();
    if (m_current_offset == tensor_bytes) {
      m_current_offset = 0;
      ++m_current_tensor;
    }
  }
}

void GgufWriter::write_at(int64_t tensor, uint64_t offset, std::string_view bytes) {
  if (tensor >= gguf_get_n_tensors(metadata()) || offset + bytes.size() > gguf_get_tensor_size(metadata(), tensor)) {
    throw std::logic_error("bytes were written outside a GGUF's tensor");
  }
  write_header();
  const uint64_t start = m_header_bytes + gguf_get_tensor_offset(metadata(), tensor) + offset;
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pwrite(m_file.fd().get(), bytes.data() + done, bytes.size() - done, static_cast<off_t>(start + done));
    if (count < 0 && errno != EINTR) {
      throw_errno("write " + m_path.string());
    }
    done += std::max<ssize_t>(count, 0);
  }
  m_bytes_owed -= bytes.size();
}

void GgufWriter::commit(const Check& check) {
  if (m_bytes_owed != 0) {
    throw std::logic_error(fmt::format("{} bytes of {} were not written", m_bytes_owed.load(), m_path.string()));
  }
  write_header();
  if (check) {
    check(m_file.temporary_path());
  }
  m_file.commit();
}

} // namespace armdyno
