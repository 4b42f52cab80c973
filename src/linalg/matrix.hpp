#pragma once

#include "linalg/buffer.hpp"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace armdyno {

// The upper half of a float (bfloat16). Recent CPUs multiply these twice as fast.
enum class Brief : uint16_t {};

// A rectangle of someone else's numbers. One of the steps is 1.
template <typename T> struct Slice {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_step = 0;
  int64_t column_step = 1;

  T* row(int64_t index) const { return data + index * row_step; }
  Slice transposed() const { return {data, columns, rows, column_step, row_step}; }
  // These stop at the edge.
  Slice some_rows(int64_t first, int64_t count) const {
    return {row(first), std::min(count, rows - first), columns, row_step, column_step};
  }
  Slice some_columns(int64_t first, int64_t count) const { return transposed().some_rows(first, count).transposed(); }
  operator Slice<const T>() const { return {data, rows, columns, row_step, column_step}; }
};

// Row after row. Moves, but copies only on request.
template <typename T> class BasicMatrix {
public:
  BasicMatrix() = default;
  // Its values are not set.
  BasicMatrix(int64_t rows, int64_t columns)
      : m_rows(rows), m_columns(columns), m_data(take_buffer(rows * columns * sizeof(T))) {}

  static BasicMatrix zeros(int64_t rows, int64_t columns) {
    BasicMatrix result(rows, columns);
    std::ranges::fill(result.values(), T());
    return result;
  }

  static BasicMatrix copy_of(Slice<const T> source) {
    BasicMatrix result(source.rows, source.columns);
    for (int64_t index = 0; index < source.rows; ++index) {
      std::copy_n(source.row(index), source.columns, result.row(index));
    }
    return result;
  }

  bool empty() const { return !m_data; }
  int64_t rows() const { return m_rows; }
  int64_t columns() const { return m_columns; }

  T* row(int64_t index) { return data() + index * m_columns; }
  const T* row(int64_t index) const { return data() + index * m_columns; }
  std::span<T> values() { return {data(), static_cast<size_t>(m_rows * m_columns)}; }
  std::span<const T> values() const { return {data(), static_cast<size_t>(m_rows * m_columns)}; }
  Slice<T> all() { return {data(), m_rows, m_columns, m_columns}; }
  Slice<const T> all() const { return {data(), m_rows, m_columns, m_columns}; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(data()), values().size_bytes()}; }

private:
  T* data() const { return static_cast<T*>(m_data.get()); }

  int64_t m_rows = 0;
  int64_t m_columns = 0;
  Buffer m_data;
};

using Matrix = BasicMatrix<float>;
using BriefMatrix = BasicMatrix<Brief>;

// None of these takes a transposed slice.

// With `row_factors`, each row is multiplied by its own first.
void narrow(Slice<const float> source, Slice<Brief> target, const float* row_factors = nullptr);
BriefMatrix narrowed(Slice<const float> source, const float* row_factors = nullptr);
Matrix widened(Slice<const Brief> source);

// target += factor * source
void add_scaled(Slice<float> target, Slice<const float> source, float factor = 1);
// The factors repeat along each row.
void scale_columns(Slice<float> target, std::span<const float> factors);
std::vector<float> row_energies(Slice<const float> source);
std::vector<float> diagonal(Slice<const float> square);
// Of an even count, the upper of the middle two.
float median_entry(std::vector<float> entries);

// result[row][column] = source[row_order[row]][column_order[column]]. An empty order keeps things in place.
Matrix gathered(Slice<const float> source, std::span<const int> row_order, std::span<const int> column_order);
// The indices of `keys`, from the smallest key up.
std::vector<int> rising_order(std::span<const float> keys);

} // namespace armdyno
