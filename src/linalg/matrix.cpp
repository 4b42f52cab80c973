#include "linalg/matrix.hpp"

#include "linalg/simd.hpp"

#include <numeric>

namespace armdyno {
namespace {

ARMDYNO_VECTORIZED void narrow_row(const float* source, Brief* target, int64_t count, float factor) {
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) {
    const auto bits = std::bit_cast<uint32_t>(source[index] * factor);
    target[index] = static_cast<Brief>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
  }
}

ARMDYNO_VECTORIZED void widen_row(const Brief* source, float* target, int64_t count) {
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) {
    target[index] = std::bit_cast<float>(static_cast<uint32_t>(source[index]) << 16U);
  }
}

ARMDYNO_VECTORIZED void add_row(float* target, const float* source, int64_t count, float factor) {
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) {
    target[index] += factor * source[index];
  }
}

ARMDYNO_VECTORIZED void scale_row(float* target, const float* factors, int64_t count) {
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) {
    target[index] *= factors[index];
  }
}

ARMDYNO_VECTORIZED float energy(const float* values, int64_t count) {
  return dot(values, values, count);
}

} // namespace

void narrow(Slice<const float> source, Slice<Brief> target, const float* row_factors) {
  for (int64_t row = 0; row < source.rows; ++row) {
    narrow_row(source.row(row), target.row(row), source.columns, row_factors != nullptr ? row_factors[row] : 1);
  }
}

BriefMatrix narrowed(Slice<const float> source, const float* row_factors) {
  BriefMatrix result(source.rows, source.columns);
  narrow(source, result.all(), row_factors);
  return result;
}

Matrix widened(Slice<const Brief> source) {
  Matrix result(source.rows, source.columns);
  for (int64_t row = 0; row < source.rows; ++row) {
    widen_row(source.row(row), result.row(row), source.columns);
  }
  return result;
}

void add_scaled(Slice<float> target, Slice<const float> source, float factor) {
  for (int64_t row = 0; row < target.rows; ++row) {
    add_row(target.row(row), source.row(row), target.columns, factor);
  }
}

void scale_columns(Slice<float> target, std::span<const float> factors) {
  for (int64_t row = 0; row < target.rows; ++row) {
    for (int64_t first = 0; first < target.columns; first += std::ssize(factors)) {
      scale_row(target.row(row) + first, factors.data(), std::ssize(factors));
    }
  }
}

std::vector<float> row_energies(Slice<const float> source) {
  std::vector<float> result(source.rows);
  for (int64_t row = 0; row < source.rows; ++row) {
    result[row] = energy(source.row(row), source.columns);
  }
  return result;
}

std::vector<float> diagonal(Slice<const float> square) {
  std::vector<float> result(square.rows);
  for (int64_t index = 0; index < square.rows; ++index) {
    result[index] = square.row(index)[index];
  }
  return result;
}

Matrix gathered(Slice<const float> source, std::span<const int> row_order, std::span<const int> column_order) {
  Matrix result(row_order.empty() ? source.rows : std::ssize(row_order), source.columns);
  for (int64_t row = 0; row < result.rows(); ++row) {
    const float* from = source.row(row_order.empty() ? row : row_order[row]);
    if (column_order.empty()) {
      std::copy_n(from, source.columns, result.row(row));
    } else {
      std::ranges::transform(column_order, result.row(row), [from](int column) { return from[column]; });
    }
  }
  return result;
}

float median_entry(std::vector<float> entries) {
  const auto middle = entries.begin() + std::ssize(entries) / 2;
  std::ranges::nth_element(entries, middle);
  return *middle;
}

std::vector<int> rising_order(std::span<const float> keys) {
  std::vector<int> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [keys](int index) { return std::pair(keys[index], index); });
  return order;
}

} // namespace armdyno
