#pragma once

#include "linalg/matrix.hpp"
#include "util/byte_reader.hpp"
#include "util/file.hpp"
#include "util/interrupt.hpp"

#include <array>

namespace armdyno {

// A folder of named results that outlive the process. Each appears whole or not at all. Any text is a fine name.
class Shelf {
public:
  explicit Shelf(fs::path folder) : m_folder(std::move(folder)) {}

  bool has(std::string_view name) const { return fs::exists(path(name)); }
  void put(std::string_view name, std::string_view bytes) const { write_file(path(name), bytes); }
  MappedFile get(std::string_view name) const { return MappedFile(path(name)); }
  void remove(std::string_view name) const { fs::remove(path(name)); }
  void remove_all() const { fs::remove_all(m_folder); }

  template <typename T> void put(std::string_view name, const BasicMatrix<T>& matrix, int64_t tag = 0) const {
    const int64_t header[] = {tag, matrix.rows(), matrix.columns()};
    AtomicFile file(path(name));
    file.write({reinterpret_cast<const char*>(header), sizeof header});
    file.write(matrix.bytes());
    file.commit();
  }

  template <typename T> BasicMatrix<T> get_matrix(std::string_view name, int64_t* tag = nullptr) const {
    const MappedFile file = get(name);
    ByteReader reader(file.bytes(), path(name).string());
    const auto [saved_tag, rows, columns] = reader.read<std::array<int64_t, 3>>();
    const std::string_view values = reader.take(rows, columns * sizeof(T));
    BasicMatrix<T> matrix(rows, columns);
    std::memcpy(matrix.row(0), values.data(), values.size());
    if (tag != nullptr) {
      *tag = saved_tag;
    }
    return matrix;
  }

private:
  fs::path path(std::string_view name) const;

  fs::path m_folder;
};

// Lets a walk over the layers carry on after a kill, from the last layer whose state was saved.
class Checkpoint {
public:
  Checkpoint(const Shelf& shelf, std::string name) : m_shelf(shelf), m_name(std::move(name)) {}

  // Returns how many steps had been done, and sets `state`; or returns 0 and leaves it.
  int64_t restore(Matrix& state) const;
  // Saves, unless that would take over a thirtieth of the time.
  void reached(int64_t steps_done, const Matrix& state);

private:
  const Shelf& m_shelf;
  std::string m_name;
  Stopwatch m_since_saved;
  Seconds m_time_to_save{0};
};

} // namespace armdyno
