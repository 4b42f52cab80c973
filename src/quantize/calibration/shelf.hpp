#pragma once

#include "cache/parts.hpp"
#include "linalg/matrix.hpp"
#include "util/byte_reader.hpp"
#include "util/interrupt.hpp"

#include <array>

namespace armdyno {

// Named results that outlive the process, matrices among them.
class Shelf : public CachedParts {
public:
  using CachedParts::CachedParts;

  template <typename T> void put_matrix(std::string_view name, const BasicMatrix<T>& matrix, int64_t tag = 0) {
    const int64_t header[] = {tag, matrix.rows(), matrix.columns()};
    put(name, {{reinterpret_cast<const char*>(header), sizeof header}, matrix.bytes()});
  }

  template <typename T> BasicMatrix<T> get_matrix(std::string_view name, int64_t* tag = nullptr) const {
    const MappedFile file = get(name);
    ByteReader reader(file.bytes(), std::string(name));
    const auto [saved_tag, rows, columns] = reader.read<std::array<int64_t, 3>>();
    const std::string_view values = reader.take(rows, columns * sizeof(T));
    BasicMatrix<T> matrix(rows, columns);
    std::memcpy(matrix.row(0), values.data(), values.size());
    if (tag != nullptr) {
      *tag = saved_tag;
    }
    return matrix;
  }
};

// Lets a walk over the layers carry on after a kill, from the last layer whose state was saved.
class Checkpoint {
public:
  Checkpoint(Shelf& shelf, std::string name) : m_shelf(shelf), m_name(std::move(name)) {}

  // Returns how many steps had been done, and sets `state`; or returns 0 and leaves it.
  int64_t restore(Matrix& state) const;
  // Saves, unless that would take over a thirtieth of the time.
  void reached(int64_t steps_done, const Matrix& state);

private:
  Shelf& m_shelf;
  std::string m_name;
  Stopwatch m_since_saved;
  Seconds m_time_to_save{0};
};

} // namespace armdyno
