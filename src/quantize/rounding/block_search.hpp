#pragma once

#include "quantize/rounding/formats.hpp"

namespace armdyno {

// How errors within one block are priced. They are made from the last weight to the first, and with
// carried[i] = the sum over k > i of error[k] * feedback[i][k], they cost the sum of price[i] * (error[i] +
// carried[i])^2.
struct BlockMetric {
  std::array<float, k_block> price{};
  std::array<std::array<float, k_block>, k_block> feedback{};
};

struct RoundedBlock {
  Grid grid;
  std::array<uint8_t, k_block> codes;
  std::array<float, k_block> values;
  float cost;
};

// For the 256 weights of a K-quant, in the file's order.
GridUnits choose_units(const Format& format, std::span<const float> weights);

// Rounds format.width weights with error feedback on each of many grids at once, and keeps the cheapest.
RoundedBlock round_block(const Format& format, const float* targets, const BlockMetric& metric, GridUnits units);

} // namespace armdyno
