#include "linalg/cholesky.hpp"
#include "linalg/products.hpp"
#include "quantize/calibrated.hpp"
#include "quantize/rounding/exact.hpp"
#include "quantize/rounding/group.hpp"
#include "support/random_matrices.hpp"
#include "util/error.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace armdyno {
namespace {

constexpr int k_columns = 256;
constexpr int k_rows = 96;

// Samples whose channels share a few strong causes, as a model's do.
Matrix correlated_moments(int size, unsigned seed) {
  Matrix samples = product(random_matrix(1024, 16, seed).all(), random_matrix(16, size, seed + 1).all());
  add_scaled(samples.all(), random_matrix(1024, size, seed + 2).all());
  return gram(narrowed(samples.all()).all());
}

Matrix identity(int size) {
  Matrix result = Matrix::zeros(size, size);
  for (int index = 0; index < size; ++index) {
    result.row(index)[index] = 1;
  }
  return result;
}

// trace(G * E * H * transposed(E))
double cost_of(const Matrix& weights, Matrix rounded, const Matrix& inputs, const Matrix& outputs) {
  add_scaled(rounded.all(), weights.all(), -1);
  return inner_product(product(outputs.all(), rounded.all()), product(rounded.all(), inputs.all()));
}

Matrix rounded(const Matrix& weights, ggml_type type, const Matrix& inputs, Matrix outputs = {},
               int64_t tokens = 32768) {
  const std::string packed = round_alone({Matrix::copy_of(weights.all()), type, std::move(outputs)}, inputs, tokens);
  EXPECT_TRUE(ggml_validate_row_data(type, packed.data(), packed.size()));
  return unpack(packed, type, weights.columns());
}

Matrix rounded_by_ggml(const Matrix& weights, ggml_type type, const Matrix& inputs) {
  return unpack(pack_plainly(weights.all(), type, diagonal(inputs.all())), type, weights.columns());
}

class EachFormat : public testing::TestWithParam<ggml_type> {
protected:
  Matrix weights = random_matrix(k_rows, k_columns, 1, 0.05F);
  Matrix inputs = correlated_moments(k_columns, 2);
};

INSTANTIATE_TEST_SUITE_P(Rounding, EachFormat, testing::ValuesIn(k_calibrated_types),
                         [](const auto& test) { return ggml_type_name(test.param); });

TEST_P(EachFormat, WhatGgmlUnpacksCostsWhatRoundingReported) {
  const InputMetric metric =
      input_metric(inputs, diagonal(inputs.all()), find_format(GetParam())->width, {0.1F, 0.01F});
  const RoundedMatrix result = round_matrix(weights, *find_format(GetParam()), metric, {});
  const auto places = rising_order(std::vector<float>(metric.order.begin(), metric.order.end()));
  const Matrix damped = gathered(product(metric.lower.all(), metric.lower.all().transposed()).all(), places, places);
  EXPECT_NEAR(cost_of(weights, unpack(result.packed, GetParam(), k_columns), damped, identity(k_rows)) / result.cost, 1,
              0.01);
}

TEST_P(EachFormat, UncorrelatedInputsAreRoundedAsWellAsGgmlDoes) {
  const Matrix plain = identity(k_columns);
  EXPECT_LT(cost_of(weights, rounded(weights, GetParam(), plain), plain, identity(k_rows)),
            1.02 * cost_of(weights, rounded_by_ggml(weights, GetParam(), plain), plain, identity(k_rows)));
}

TEST_P(EachFormat, ErrorsCancelAlongRowsAndDownColumns) {
  const Matrix outputs = correlated_moments(k_rows, 5);
  const double alone = cost_of(weights, rounded_by_ggml(weights, GetParam(), inputs), inputs, outputs);
  const double along = cost_of(weights, rounded(weights, GetParam(), inputs), inputs, outputs);
  const double both =
      cost_of(weights, rounded(weights, GetParam(), inputs, Matrix::copy_of(outputs.all())), inputs, outputs);
  EXPECT_LT(along, 0.4 * alone);
  EXPECT_LT(both, 0.6 * along);
}

TEST_P(EachFormat, DeadChannelsAndSingularInputsSurvive) {
  std::fill_n(weights.row(3), k_columns, 0.F);
  std::fill_n(weights.row(4), k_columns, 0.25F);
  std::fill_n(weights.row(5), k_columns, 1e-12F);
  Matrix few_samples = random_matrix(3, k_columns, 7);
  std::vector<float> sizes(k_columns, 1);
  std::fill_n(sizes.begin(), 100, 0.F);
  sizes.back() = 1e4F;
  scale_columns(few_samples.all(), sizes);
  for (const Matrix& moments : {gram(narrowed(few_samples.all()).all()), Matrix::zeros(k_columns, k_columns)}) {
    const Matrix result = rounded(weights, GetParam(), moments, Matrix::zeros(k_rows, k_rows), few_samples.rows());
    EXPECT_LT(relative_distance(result, weights), 0.5);
  }
}

TEST(Rounding, InputsThatAreNotFiniteAreAnError) {
  Matrix inputs = identity(k_columns);
  inputs.row(7)[7] = NAN;
  EXPECT_THROW(rounded(random_matrix(k_rows, k_columns, 1), GGML_TYPE_Q4_0, inputs), InputError);
}

TEST(Rounding, WeightsExpandedFromQ4_0GoBackOntoTheirGrid) {
  Matrix weights = random_matrix(k_rows, k_columns, 1, 0.05F);
  std::fill_n(weights.row(3), k_columns, 0.F);
  EXPECT_FALSE(pack_if_on_q4_0_grid(weights));
  // Our own rounding puts a block's largest weight on all sorts of levels.
  const Matrix on_grid = rounded(weights, GGML_TYPE_Q4_0, correlated_moments(k_columns, 2));
  for (const ggml_type stored : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16}) {
    const auto packed = pack_if_on_q4_0_grid(unpack(pack_plainly(on_grid.all(), stored), stored, k_columns));
    ASSERT_TRUE(packed);
    EXPECT_LT(relative_distance(unpack(*packed, GGML_TYPE_Q4_0, k_columns), on_grid), 0.002);
  }
}

TEST(Rounding, OtherTypesAreLeftToGgml) {
  const Matrix weights = random_matrix(k_rows, k_columns, 1);
  const Matrix inputs = correlated_moments(k_columns, 2);
  EXPECT_EQ(
      relative_distance(rounded(weights, GGML_TYPE_Q3_K, inputs), rounded_by_ggml(weights, GGML_TYPE_Q3_K, inputs)), 0);
}

TEST(Cholesky, DividingUndoesMultiplyingAtSizesAroundAPanel) {
  for (const int size : {1, 31, 128, 129, 700}) {
    const Matrix moments = correlated_moments(size, 3);
    const Matrix rows = random_matrix(5, size, 4);
    Matrix result = product(rows.all(), moments.all());
    divide_by_factored(result.all(), damped_cholesky(Matrix::copy_of(moments.all()), {1e-7F, 0}));
    EXPECT_LT(relative_distance(result, rows), 0.01) << size;
  }
}

TEST(Products, GramMatchesAFullPrecisionProductAcrossTiles) {
  const Matrix samples = random_matrix(70, 601, 1);
  EXPECT_LT(relative_distance(gram(narrowed(samples.all()).all()), product(samples.all().transposed(), samples.all())),
            0.005);
}

} // namespace
} // namespace armdyno
