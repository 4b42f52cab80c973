#include "linalg/cholesky.hpp"

#include "linalg/products.hpp"
#include "linalg/simd.hpp"
#include "util/parallel.hpp"

#include <cmath>

namespace armdyno {
namespace {

constexpr int64_t k_panel = 128;
constexpr int64_t k_rows_per_task = 512;

// Dead channels are left out, as they may be the majority.
float typical_entry(std::vector<float> entries) {
  std::erase_if(entries, [](float entry) { return !(entry > 0); });
  return entries.empty() ? 1 : median_entry(std::move(entries));
}

// No true pivot is below what damping added, so raising one to that only undoes rounding errors.
ARMDYNO_VECTORIZED void factor_corner(Slice<float> corner, const float* least_pivots) {
  for (int64_t index = 0; index < corner.rows; ++index) {
    float* row = corner.row(index);
    for (int64_t column = 0; column < index; ++column) {
      row[column] = (row[column] - dot(row, corner.row(column), column)) / corner.row(column)[column];
    }
    row[index] = std::sqrt(std::max(least_pivots[index], row[index] - dot(row, row, index)));
  }
}

void for_row_ranges(Slice<float> rows, const std::function<void(Slice<float>)>& body) {
  parallel_for((rows.rows + k_rows_per_task - 1) / k_rows_per_task,
               [&](int64_t task) { body(rows.some_rows(task * k_rows_per_task, k_rows_per_task)); });
}

void multiply_in_place(Slice<float> left, Slice<const float> right) {
  const Matrix before = Matrix::copy_of(left);
  multiply(before.all(), right, left);
}

} // namespace

Matrix damped_cholesky(Matrix moments, Damping damping) {
  const int64_t size = moments.rows();
  std::vector<float> added = diagonal(moments.all());
  const float typical = typical_entry(added);
  for (int64_t index = 0; index < size; ++index) {
    added[index] = damping.own * added[index] + damping.typical * typical;
    moments.row(index)[index] += added[index];
  }

  for (int64_t first = 0; first < size; first += k_panel) {
    const auto strip = moments.all().some_rows(first, k_panel);
    if (first > 0) {
      for_row_ranges(moments.all().some_rows(first, size), [&](Slice<float> rows) {
        multiply(rows.some_columns(0, first), strip.some_columns(0, first).transposed(),
                 rows.some_columns(first, k_panel), Into::add, -1);
      });
    }
    factor_corner(strip.some_columns(first, k_panel), &added[first]);
    const Matrix inverse = triangular_inverse(strip.some_columns(first, k_panel));
    for_row_ranges(moments.all().some_rows(first + strip.rows, size), [&](Slice<float> rows) {
      multiply_in_place(rows.some_columns(first, k_panel), inverse.all().transposed());
    });
  }
  for (int64_t index = 0; index < size; ++index) {
    std::fill(moments.row(index) + index + 1, moments.row(index) + size, 0.F);
  }
  return moments;
}

Matrix triangular_inverse(Slice<const float> lower) {
  Matrix inverse = Matrix::zeros(lower.rows, lower.rows);
  for (int64_t index = 0; index < lower.rows; ++index) {
    const float* row = lower.row(index);
    inverse.row(index)[index] = 1 / row[index];
    for (int64_t above = 0; above < index; ++above) {
      add_scaled(inverse.all().some_rows(index, 1), inverse.all().some_rows(above, 1), -row[above] / row[index]);
    }
  }
  return inverse;
}

void divide_by_factored(Slice<float> rows, const Matrix& lower) {
  const int64_t size = lower.rows();
  std::vector<Matrix> corners;
  for (int64_t first = 0; first < size; first += k_panel) {
    corners.push_back(triangular_inverse(lower.all().some_rows(first, k_panel).some_columns(first, k_panel)));
  }
  for_row_ranges(rows, [&](Slice<float> part) {
    for (int64_t first = 0; first < size; first += k_panel) {
      const auto panel = part.some_columns(first, k_panel);
      if (first > 0) {
        multiply(part.some_columns(0, first), lower.all().some_rows(first, k_panel).some_columns(0, first).transposed(),
                 panel, Into::add, -1);
      }
      multiply_in_place(panel, corners[first / k_panel].all().transposed());
    }
    for (int64_t first = (size - 1) / k_panel * k_panel; first >= 0; first -= k_panel) {
      const auto panel = part.some_columns(first, k_panel);
      if (const int64_t end = first + k_panel; end < size) {
        multiply(part.some_columns(end, size), lower.all().some_rows(end, size).some_columns(first, k_panel), panel,
                 Into::add, -1);
      }
      multiply_in_place(panel, corners[first / k_panel].all());
    }
  });
}

} // namespace armdyno
