#pragma once

#include "util/error.hpp"

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace armdyno {

// Reads little-endian values from untrusted bytes. Going past the end is an InputError that names `source`.
class ByteReader {
public:
  ByteReader(std::string_view bytes, std::string source) : m_bytes(bytes), m_source(std::move(source)) {}

  // `count` items of `item_size` bytes at `offset`, without moving.
  std::string_view slice(uint64_t offset, uint64_t count, uint64_t item_size = 1) const {
    if (offset > m_bytes.size() || (item_size != 0 && count > (m_bytes.size() - offset) / item_size)) {
      throw InputError(m_source + " is cut short or damaged: it points past its own end",
                       "Download or copy the file again.");
    }
    return m_bytes.substr(offset, count * item_size);
  }

  std::string_view take(uint64_t count, uint64_t item_size = 1) {
    const auto part = slice(m_position, count, item_size);
    m_position += part.size();
    return part;
  }

  template <typename T> T read() {
    static_assert(std::is_trivially_copyable_v<T>);
    T value;
    const auto bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  void seek(uint64_t offset) {
    slice(offset, 0);
    m_position = offset;
  }

  uint64_t position() const { return m_position; }
  uint64_t remaining() const { return m_bytes.size() - m_position; }

private:
  std::string_view m_bytes;
  std::string m_source;
  uint64_t m_position = 0;
};

} // namespace armdyno
