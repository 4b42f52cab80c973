#include "quantize/rounding/block_search.hpp"

#include "linalg/simd.hpp"
#include "quantize/rounding/method.hpp"

#include <cmath>

namespace armdyno {
namespace {

constexpr int k_grids = 64;
constexpr int k_grids_on_short_side = 24;
constexpr int k_offsets_per_scale = 8;

// One number for each grid under trial.
using Lanes = std::array<float, k_grids>;

struct alignas(64) Trials {
  Lanes scale;
  Lanes offset;
  Lanes cost;
  Lanes level[k_block];
  Lanes error[k_block];
};

[[gnu::always_inline]] inline float nearest_f16(float value) {
  const float normal = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000U) & ~0x1FFFU);
  const float subnormal = (value + 0.75F) - 0.75F;
  return std::abs(value) < 0x1p-14F ? subnormal : std::min(std::max(normal, -65504.F), 65504.F);
}

[[gnu::always_inline]] inline float nearest_multiple(float value, float unit, float least, float most) {
  return unit * nearest_integer(std::min(std::max(value / std::max(unit, 1e-30F), least), most));
}

// Each grid puts the largest weight somewhere near one end of the levels, or a little beyond it.
[[gnu::always_inline]] inline void propose_symmetric(const Format& format, float largest, GridUnits units,
                                                     Trials& trials) {
  const auto& uneven = format.uneven_levels;
  const float step = uneven.empty() ? 1 : uneven[1] - uneven[0];
  const auto most = static_cast<float>(format.most_units);
#pragma omp simd
  for (int grid = 0; grid < k_grids; ++grid) {
    const bool short_side = grid < k_grids_on_short_side;
    const float along = short_side ? grid * (1.F / k_grids_on_short_side)
                                   : (grid - k_grids_on_short_side) * (1.F / (k_grids - k_grids_on_short_side));
    const float beyond = step * (k_most_steps_clipped - along * (short_side ? k_short_steps_tried : k_steps_tried));
    const float scale = largest / (short_side ? format.highest_level + beyond : format.lowest_level - beyond);
    trials.scale[grid] = most == 0 ? nearest_f16(scale) : nearest_multiple(scale, units.scale, -most, most);
  }
  trials.offset = {};
}

// Each grid is about as wide as the weights' range, and about centred on it.
[[gnu::always_inline]] inline void propose_shifted(const Format& format, float least, float greatest, GridUnits units,
                                                   Trials& trials) {
  const auto most = static_cast<float>(format.most_units);
  const auto levels = static_cast<float>(format.highest_level);
#pragma omp simd
  for (int grid = 0; grid < k_grids; ++grid) {
    const int stretch = grid / k_offsets_per_scale;
    const float shift = (grid % k_offsets_per_scale - 3.5F) * 0.17F;
    const float scale = nearest_multiple((greatest - least) / (levels - 0.9F + 0.37F * stretch), units.scale, 1, most);
    trials.scale[grid] = scale;
    trials.offset[grid] =
        nearest_multiple(scale * (levels / 2 + shift) - (greatest + least) / 2, units.offset, 0, most);
  }
}

[[gnu::always_inline]] inline void round_to_levels(const Format& format, const Lanes& wanted, Lanes& level) {
  const auto lowest = static_cast<float>(format.lowest_level);
  const auto highest = static_cast<float>(format.highest_level);
  const auto& uneven = format.uneven_levels;
  if (uneven.empty()) {
    for (int grid = 0; grid < k_grids; ++grid) {
      level[grid] = nearest_integer(std::min(highest, std::max(lowest, wanted[grid])));
    }
    return;
  }
  level.fill(lowest);
  for (size_t code = 1; code < uneven.size(); ++code) {
    const float upper = uneven[code];
    const float threshold = (uneven[code - 1] + upper) / 2;
    for (int grid = 0; grid < k_grids; ++grid) {
      level[grid] = wanted[grid] > threshold ? upper : level[grid];
    }
  }
}

ARMDYNO_VECTORIZED void try_grids(const Format& format, const float* targets, const BlockMetric& metric,
                                  GridUnits units, Trials& trials) {
  float least = 0;
  float greatest = targets[0];
  for (int index = 0; index < format.width; ++index) {
    least = std::min(least, targets[index]);
    greatest = std::max(greatest, targets[index]);
  }
  if (format.has_offset()) {
    propose_shifted(format, least, greatest, units, trials);
  } else {
    propose_symmetric(format, greatest > -least ? greatest : least, units, trials);
  }

  Lanes inverse;
  for (int grid = 0; grid < k_grids; ++grid) {
    inverse[grid] = trials.scale[grid] == 0 ? 0 : 1 / trials.scale[grid];
  }
  trials.cost = {};
  for (int index = format.width - 1; index >= 0; --index) {
    Lanes carried{};
    for (int done = format.width - 1; done > index; --done) {
      add_multiple(carried, trials.error[done].data(), metric.feedback[index][done]);
    }
    const float target = targets[index];
    const float price = metric.price[index];
    Lanes wanted;
    for (int grid = 0; grid < k_grids; ++grid) {
      wanted[grid] = (trials.offset[grid] + target + carried[grid]) * inverse[grid];
    }
    Lanes& level = trials.level[index];
    round_to_levels(format, wanted, level);
    for (int grid = 0; grid < k_grids; ++grid) {
      const float error = trials.offset[grid] + target - level[grid] * trials.scale[grid];
      const float left = error + carried[grid];
      trials.error[index][grid] = error;
      trials.cost[grid] += left * left * price;
    }
  }
}

} // namespace

GridUnits choose_units(const Format& format, std::span<const float> weights) {
  Grid widest;
  for (size_t first = 0; first < weights.size(); first += format.width) {
    const auto [least, greatest] = std::ranges::minmax(weights.subspan(first, format.width));
    const float below = std::max(-least, 0.F);
    widest.offset = std::max(widest.offset, below);
    widest.scale = std::max(widest.scale, format.has_offset() ? (greatest + below) / format.highest_level
                                                              : std::max(greatest, below) / format.highest_level);
  }
  // A unit that is rounded down could not reach the widest block.
  const auto unit = [&](float most) { return nearest_f16(most / format.most_units + 0x1p-25F); };
  return {unit(widest.scale), unit(widest.offset)};
}

RoundedBlock round_block(const Format& format, const float* targets, const BlockMetric& metric, GridUnits units) {
  Trials trials;
  try_grids(format, targets, metric, units, trials);
  int best = 0;
  float cost = trials.cost[0];
  for (int grid = 1; grid < k_grids; ++grid) {
    best = trials.cost[grid] < cost ? grid : best;
    cost = std::min(cost, trials.cost[grid]);
  }

  RoundedBlock block;
  block.grid = {trials.scale[best], trials.offset[best]};
  block.cost = cost;
  for (int index = 0; index < format.width; ++index) {
    const float level = trials.level[index][best];
    int code = format.uneven_levels.empty() ? static_cast<int>(level) - format.lowest_level : 0;
    for (const float uneven : format.uneven_levels) {
      code += uneven < level ? 1 : 0;
    }
    block.codes[index] = static_cast<uint8_t>(code);
    block.values[index] = level * block.grid.scale - block.grid.offset;
  }
  return block;
}

} // namespace armdyno
