#pragma once

#include "linalg/cholesky.hpp"
#include "quantize/rounding/formats.hpp"

// An error E in a matrix costs trace(G * E * H * transposed(E)), where H holds the second moments of the matrix's
// inputs, and G those of the loss's gradient at its outputs. Rounding one weight moves the targets of those still to
// come, along its row and down its column, so that their errors cancel its own.

namespace armdyno {

// H, ready for rounding, which goes from the last of these columns to the first.
struct InputMetric {
  std::vector<int> order; // keeps each block's columns together
  Matrix lower;           // the Cholesky factor of H in that order
};

// The most important columns are rounded first, while most others can still make up for them. Blocks are
// `narrowest_block` columns wide, or k_block.
InputMetric input_metric(const Matrix& moments, std::span<const float> importance, int narrowest_block,
                         Damping damping);

// G is kept only in squares along its diagonal, stacked one under another. This is their side.
int64_t output_group_size(int64_t rows);
std::vector<float> output_diagonal(const Matrix& output_moments);

struct RoundedMatrix {
  std::string packed;
  double cost = 0;
};

// With empty `output_moments`, G is the identity.
RoundedMatrix round_matrix(const Matrix& weights, const Format& format, const InputMetric& inputs,
                           const Matrix& output_moments);

} // namespace armdyno
