#pragma once

#include "quantize/plan/kl_estimates.hpp"
#include "quantize/rounding/group.hpp"

// What a matrix loses in each type, from rounding a few of its rows as the quantizer would.
namespace armdyno {

constexpr int64_t k_vocabulary_rows = 1024;

// Rows that stand for a matrix.
struct RowSample {
  GroupMember rows;
  double scale;                      // from their cost to the loss that is wanted
  std::vector<float> channel_prices; // the cost of noise in each channel of the input; empty for a lookup
};

// Of the input that some products share.
struct InputStatistics {
  Matrix moments;
  int64_t tokens;
  // By block length: the energy that ggml adds to each block's channels, by rounding them to 8 bits.
  std::map<int64_t, std::vector<float>> noise;
};

InputStatistics statistics_of(const BriefMatrix& inputs);

// `count` rows, each as often as its weight says.
Matrix draw_rows(const Matrix& matrix, std::span<const float> weights, int64_t count);
// The diagonal of transposed(left) * right.
std::vector<float> column_products(const Matrix& left, const Matrix& right);
// Softmax ignores what noise in the head's input adds to all logits alike.
std::vector<float> head_channel_prices(const Matrix& rows);

// For each sample, the loss from the errors in its weights and in its input.
std::vector<KlByType> rounding_losses(std::vector<RowSample> samples, const InputStatistics& inputs);

} // namespace armdyno
