#include "quantize/rounding/feedback.hpp"

#include "linalg/products.hpp"
#include "linalg/simd.hpp"
#include "quantize/rounding/block_search.hpp"
#include "quantize/rounding/method.hpp"
#include "util/parallel.hpp"

#include <numeric>
#include <tuple>

namespace armdyno {
namespace {

constexpr int64_t k_most_rows_in_group = 1024;
constexpr int64_t k_panel = 256;

// H's factor, cut into blocks. Errors to the right of a block, times `between`, move its targets.
struct ColumnFeedback {
  Matrix between;
  std::vector<BlockMetric> within;
};

ColumnFeedback column_feedback(const Matrix& lower, int width) {
  const int64_t size = lower.rows();
  ColumnFeedback result{Matrix(size, size), std::vector<BlockMetric>(size / width)};
  parallel_for(result.within.size(), [&](int64_t block) {
    const int64_t first = block * width;
    const auto strip = lower.all().some_columns(first, width).some_rows(first, size);
    multiply(strip, triangular_inverse(strip.some_rows(0, width)).all(),
             result.between.all().some_columns(first, width).some_rows(first, size));
    for (int index = 0; index < width; ++index) {
      const float pivot = strip.row(index)[index];
      result.within[block].price[index] = pivot * pivot;
      for (int done = index + 1; done < width; ++done) {
        result.within[block].feedback[index][done] = strip.row(done)[index] / pivot;
      }
    }
  });
  return result;
}

// The same for rows, which are rounded from the last in `order` to the first too.
struct RowFeedback {
  std::vector<int> order;
  std::vector<float> price;
  Matrix feedback; // empty if rows do not affect each other
};

RowFeedback row_feedback(Slice<const float> weights, Slice<const float> moments) {
  std::vector<float> importance = row_energies(weights);
  if (moments.data == nullptr) {
    return {rising_order(importance), std::vector<float>(weights.rows, 1)};
  }
  std::ranges::transform(importance, diagonal(moments), importance.begin(), std::multiplies());
  RowFeedback result{rising_order(importance), {}, Matrix(weights.rows, weights.rows)};
  const Matrix lower =
      damped_cholesky(gathered(moments, result.order, result.order), {k_output_damping, k_typical_damping});
  for (int64_t index = 0; index < weights.rows; ++index) {
    const float pivot = lower.row(index)[index];
    result.price.push_back(pivot * pivot);
    for (int64_t done = index + 1; done < weights.rows; ++done) {
      result.feedback.row(index)[done] = lower.row(done)[index] / pivot;
    }
  }
  return result;
}

// targets += the sum of factors[n] * row n of `misses`, whose rows are k_block long.
ARMDYNO_VECTORIZED void carry_down(const float* factors, const float* misses, int64_t count, float* targets) {
  std::array<float, k_block> even;
  std::array<float, k_block> odd{};
  std::copy_n(targets, k_block, even.begin());
  for (int64_t index = 0; index < count; index += 2) {
    add_multiple(even, misses + index * k_block, factors[index]);
    if (index + 1 < count) {
      add_multiple(odd, misses + (index + 1) * k_block, factors[index + 1]);
    }
  }
  add_multiple(even, odd.data(), 1);
  std::ranges::copy(even, targets);
}

// Rounds rows that G ties together. Codes, grids and units are kept in the file's order.
class GroupRounder {
public:
  GroupRounder(Slice<const float> weights, const Format& format, std::span<const int> column_order,
               const ColumnFeedback& columns, RowFeedback rows)
      : m_format(format), m_column_order(column_order), m_columns(columns), m_rows(std::move(rows)),
        m_errors(gathered(weights, m_rows.order, column_order)), m_codes(weights.rows, weights.columns),
        m_grids(weights.rows, weights.columns / format.width), m_packed_width(ggml_blck_size(format.type)),
        m_units(BasicMatrix<GridUnits>::zeros(weights.rows, weights.columns / m_packed_width)) {
    for (int64_t row = 0; format.most_units > 0 && row < weights.rows; ++row) {
      for (int64_t block = 0; block < m_units.columns(); ++block) {
        m_units.row(row)[block] =
            choose_units(format, std::span(weights.row(row) + block * m_packed_width, m_packed_width));
      }
    }
  }

  // Returns the cost.
  double round() {
    const int64_t size = m_errors.columns();
    double cost = 0;
    for (int64_t panel = (size - 1) / k_panel * k_panel; panel >= 0; panel -= k_panel) {
      Matrix targets = Matrix::copy_of(m_errors.all().some_columns(panel, k_panel));
      const int64_t end = panel + targets.columns();
      carry_across(end, size, panel, targets.all());
      for (int64_t first = end - m_format.width; first >= panel; first -= m_format.width) {
        const auto block = targets.all().some_columns(first - panel, m_format.width);
        carry_across(first + m_format.width, end, first, block);
        cost += round_column_of_blocks(first, block);
      }
    }
    return cost;
  }

  void pack(char* out) const {
    for (int64_t row = 0; row < m_codes.rows(); ++row) {
      for (int64_t first = 0; first < m_codes.columns(); first += m_packed_width) {
        pack_block(m_format, m_codes.row(row) + first, m_grids.row(row) + first / m_format.width,
                   m_units.row(row)[first / m_packed_width], out);
        out += ggml_type_size(m_format.type);
      }
    }
  }

private:
  // Moves the targets of the columns from `first` by the errors in columns `from` to `to`.
  void carry_across(int64_t from, int64_t to, int64_t first, Slice<float> targets) const {
    if (from < to) {
      multiply(m_errors.all().some_columns(from, to - from),
               m_columns.between.all().some_rows(from, to - from).some_columns(first, targets.columns), targets,
               Into::add);
    }
  }

  double round_column_of_blocks(int64_t first, Slice<const float> targets) {
    const int64_t file_column = m_column_order[first];
    Matrix misses = Matrix::zeros(targets.rows, k_block);
    double cost = 0;
    for (int64_t row = targets.rows - 1; row >= 0; --row) {
      std::array<float, k_block> wanted{};
      std::copy_n(targets.row(row), m_format.width, wanted.begin());
      if (!m_rows.feedback.empty()) {
        carry_down(m_rows.feedback.row(row) + row + 1, misses.row(row + 1), targets.rows - row - 1, wanted.data());
      }
      const int file_row = m_rows.order[row];
      const RoundedBlock block = round_block(m_format, wanted.data(), m_columns.within[first / m_format.width],
                                             m_units.row(file_row)[file_column / m_packed_width]);
      m_grids.row(file_row)[file_column / m_format.width] = block.grid;
      for (int index = 0; index < m_format.width; ++index) {
        m_codes.row(file_row)[m_column_order[first + index]] = block.codes[index];
        m_errors.row(row)[first + index] -= block.values[index];
        misses.row(row)[index] = targets.row(row)[index] - block.values[index];
      }
      cost += block.cost * m_rows.price[row];
    }
    return cost;
  }

  const Format& m_format;
  std::span<const int> m_column_order;
  const ColumnFeedback& m_columns;
  RowFeedback m_rows;
  Matrix m_errors; // in rounding order: the weights, less their rounded values once they have them
  BasicMatrix<uint8_t> m_codes;
  BasicMatrix<Grid> m_grids;
  int64_t m_packed_width;
  BasicMatrix<GridUnits> m_units;
};

} // namespace

InputMetric input_metric(const Matrix& moments, std::span<const float> importance, int narrowest_block,
                         Damping damping) {
  std::vector<float> wide(importance.size() / k_block + 1);
  std::vector<float> narrow(importance.size() / narrowest_block + 1);
  for (size_t column = 0; column < importance.size(); ++column) {
    wide[column / k_block] += importance[column];
    narrow[column / narrowest_block] += importance[column];
  }
  std::vector<int> order(importance.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int column) {
    const int part = column / narrowest_block;
    return std::tuple(wide[column / k_block], column / k_block, narrow[part], part, importance[column], column);
  });
  Matrix lower = damped_cholesky(gathered(moments.all(), order, order), damping);
  return {std::move(order), std::move(lower)};
}

int64_t output_group_size(int64_t rows) {
  const int64_t groups = (rows + k_most_rows_in_group - 1) / k_most_rows_in_group;
  // In multiples of 128, so that few attention heads are cut in two.
  return std::min(rows, ((rows + groups - 1) / groups + 127) / 128 * 128);
}

std::vector<float> output_diagonal(const Matrix& output_moments) {
  std::vector<float> result(output_moments.rows());
  for (int64_t row = 0; row < output_moments.rows(); ++row) {
    result[row] = output_moments.row(row)[row % output_moments.columns()];
  }
  return result;
}

RoundedMatrix round_matrix(const Matrix& weights, const Format& format, const InputMetric& inputs,
                           const Matrix& output_moments) {
  const ColumnFeedback columns = column_feedback(inputs.lower, format.width);
  const size_t row_bytes = ggml_row_size(format.type, weights.columns());
  const int64_t group_size = output_moments.empty() ? k_most_rows_in_group : output_moments.columns();
  std::string packed(weights.rows() * row_bytes, '\0');
  std::vector<double> costs((weights.rows() + group_size - 1) / group_size);
  parallel_for(costs.size(), [&](int64_t group) {
    const auto rows = weights.all().some_rows(group * group_size, group_size);
    const auto moments = output_moments.empty()
                             ? Slice<const float>()
                             : output_moments.all().some_rows(group * group_size, rows.rows).some_columns(0, rows.rows);
    GroupRounder rounder(rows, format, inputs.order, columns, row_feedback(rows, moments));
    costs[group] = rounder.round();
    rounder.pack(&packed[group * group_size * row_bytes]);
  });
  return {std::move(packed), std::reduce(costs.begin(), costs.end())};
}

} // namespace armdyno
