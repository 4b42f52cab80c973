#pragma once

#include "linalg/matrix.hpp"

#include <cmath>
#include <numeric>
#include <random>

namespace armdyno {

inline Matrix random_matrix(int64_t rows, int64_t columns, unsigned seed, float spread = 1, float mean = 0) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(mean, spread);
  Matrix result(rows, columns);
  std::ranges::generate(result.values(), [&] { return normal(random); });
  return result;
}

inline double inner_product(const Matrix& left, const Matrix& right) {
  return std::inner_product(left.values().begin(), left.values().end(), right.values().begin(), 0.0);
}

inline double relative_distance(const Matrix& actual, const Matrix& expected) {
  Matrix difference = Matrix::copy_of(actual.all());
  add_scaled(difference.all(), expected.all(), -1);
  return std::sqrt(inner_product(difference, difference) / inner_product(expected, expected));
}

} // namespace armdyno
