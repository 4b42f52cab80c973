#include "quantize/plan/rounding_loss.hpp"

#include "linalg/products.hpp"
#include "quantize/rounding/exact.hpp"

#include <numeric>

namespace armdyno {
namespace {

constexpr int64_t k_rows_for_each_type = 32;
// Before a quantized product, ggml rounds the input to 8 bits, in blocks as long as the type's.
constexpr float k_input_levels = 127;

double input_rounding_cost(const RowSample& sample, const InputStatistics& inputs, ggml_type type) {
  const int64_t length = ggml_blck_size(type);
  double cost = 0;
  for (size_t channel = 0; channel < sample.channel_prices.size(); ++channel) {
    cost += sample.channel_prices[channel] * inputs.noise.at(length)[channel / length];
  }
  return cost;
}

} // namespace

InputStatistics statistics_of(const BriefMatrix& inputs) {
  InputStatistics result{gram(inputs.all()), inputs.rows()};
  for (int64_t token = 0; token < inputs.rows(); ++token) {
    const Matrix row = widened(inputs.all().some_rows(token, 1));
    for (const int64_t length : {ggml_blck_size(GGML_TYPE_Q8_0), ggml_blck_size(GGML_TYPE_Q8_K)}) {
      std::vector<float>& noise = result.noise[length];
      noise.resize(inputs.columns() / length);
      for (size_t block = 0; block < noise.size(); ++block) {
        const auto [least, greatest] = std::ranges::minmax(row.values().subspan(block * length, length));
        const float step = std::max(-least, greatest) / k_input_levels;
        noise[block] += step * step / 12;
      }
    }
  }
  return result;
}

std::vector<float> column_products(const Matrix& left, const Matrix& right) {
  std::vector<float> sums(left.columns());
  for (int64_t row = 0; row < left.rows(); ++row) {
    for (int64_t column = 0; column < left.columns(); ++column) {
      sums[column] += left.row(row)[column] * right.row(row)[column];
    }
  }
  return sums;
}

Matrix draw_rows(const Matrix& matrix, std::span<const float> weights, int64_t count) {
  std::vector<double> cumulative(weights.size());
  std::inclusive_scan(weights.begin(), weights.end(), cumulative.begin(), std::plus(), 0.0);
  std::vector<int> rows(count);
  for (int64_t index = 0; index < count; ++index) {
    const double point = (static_cast<double>(index) + 0.5) / static_cast<double>(count) * cumulative.back();
    rows[index] =
        static_cast<int>(std::lower_bound(cumulative.begin(), cumulative.end() - 1, point) - cumulative.begin());
  }
  return gathered(matrix.all(), rows, {});
}

std::vector<float> head_channel_prices(const Matrix& rows) {
  const std::vector<float> evenly(rows.rows(), 1.F / static_cast<float>(rows.rows()));
  const Matrix mean = product({evenly.data(), 1, rows.rows(), rows.rows()}, rows.all());
  Matrix centred = Matrix::copy_of(rows.all());
  add_scaled(centred.all(), {mean.row(0), rows.rows(), rows.columns(), 0}, -1);
  return column_products(centred, centred);
}

// Each sample is rounded to Q4_0. A few of its rows in every type show how the others compare.
std::vector<KlByType> rounding_losses(std::vector<RowSample> samples, const InputStatistics& inputs) {
  const auto types = calibrated_types_for(inputs.moments.rows());
  std::vector<KlByType> results(samples.size());
  if (types.empty()) {
    return results;
  }

  std::vector<GroupMember> members;
  std::vector<bool> on_q4_0_grid;
  for (RowSample& sample : samples) {
    const Matrix few = draw_rows(sample.rows.weights, sample.rows.row_weights, k_rows_for_each_type);
    on_q4_0_grid.push_back(pack_if_on_q4_0_grid(sample.rows.weights).has_value());
    members.push_back(std::move(sample.rows));
    for (const ggml_type type : types) {
      members.push_back({Matrix::copy_of(few.all()), type, {}, std::vector<float>(few.rows(), 0)});
    }
  }
  const auto rounded = round_group(std::move(members), inputs.moments, inputs.tokens);
  const auto q4_0 = std::ranges::find(types, GGML_TYPE_Q4_0) - types.begin();
  for (size_t index = 0; index < samples.size(); ++index) {
    const RoundedMatrix& whole = rounded[index * (types.size() + 1)];
    const RoundedMatrix* few = &whole + 1;
    for (size_t type = 0; type < types.size(); ++type) {
      const bool exact = types[type] == GGML_TYPE_Q4_0 && on_q4_0_grid[index];
      const double weights_cost = exact ? 0 : whole.cost * few[type].cost / (few[q4_0].cost + 1e-30);
      const double input_cost = input_rounding_cost(samples[index], inputs, types[type]);
      results[index][types[type]] = samples[index].scale * (weights_cost + input_cost);
    }
  }
  return results;
}

} // namespace armdyno
