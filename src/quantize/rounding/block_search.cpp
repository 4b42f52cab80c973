#include "quantize/rounding/block_search.hpp"

#include "linalg/simd.hpp"
#include "quantize/rounding/method.hpp"

#include <cmath>
#include <cstring>

namespace armdyno {
namespace {

constexpr int k_grids = 64;
constexpr int k_grids_on_short_side = 24;
constexpr int k_offsets_per_scale = 8;

// One number for each grid under trial.
using Lanes = float __attribute__((vector_size(k_grids * sizeof(float))));

struct alignas(sizeof(Lanes)) Trials {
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
  float scales[k_grids];
#pragma omp simd
  for (int grid = 0; grid < k_grids; ++grid) {
    const bool short_side = grid < k_grids_on_short_side;
    const float along = short_side ? grid * (1.F / k_grids_on_short_side)
                                   : (grid - k_grids_on_short_side) * (1.F / (k_grids - k_grids_on_short_side));
    const float beyond = step * (k_most_steps_clipped - along * (short_side ? k_short_steps_tried : k_steps_tried));
    const float scale = largest / (short_side ? format.highest_level + beyond : format.lowest_level - beyond);
    scales[grid] = most == 0 ? nearest_f16(scale) : nearest_multiple(scale, units.scale, -most, most);
  }
  std::memcpy(&trials.scale, scales, sizeof scales);
  trials.offset = Lanes{};
}

// Each grid is about as wide as the weights' range, and about centred on it.
[[gnu::always_inline]] inline void propose_shifted(const Format& format, float least, float greatest, GridUnits units,
                                                   Trials& trials) {
  const auto most = static_cast<float>(format.most_units);
  const auto levels = static_cast<float>(format.highest_level);
  float scales[k_grids];
  float offsets[k_grids];
#pragma omp simd
  for (int grid = 0; grid < k_grids; ++grid) {
    const int stretch = grid / k_offsets_per_scale;
    const float shift = (grid % k_offsets_per_scale - 3.5F) * 0.17F;
    scales[grid] = nearest_multiple((greatest - least) / (levels - 0.9F + 0.37F * stretch), units.scale, 1, most);
    offsets[grid] =
        nearest_multiple(scales[grid] * (levels / 2 + shift) - (greatest + least) / 2, units.offset, 0, most);
  }
  std::memcpy(&trials.scale, scales, sizeof scales);
  std::memcpy(&trials.offset, offsets, sizeof offsets);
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

  const Lanes zero{};
  const Lanes lowest = zero + static_cast<float>(format.lowest_level);
  const Lanes highest = zero + static_cast<float>(format.highest_level);
  const Lanes inverse = trials.scale == 0 ? zero : 1 / trials.scale;
  Lanes cost{};
  for (int index = format.width - 1; index >= 0; --index) {
    Lanes carried{};
    for (int done = format.width - 1; done > index; --done) {
      carried += trials.error[done] * metric.feedback[index][done];
    }
    const Lanes shifted = trials.offset + targets[index];
    const Lanes wanted = (shifted + carried) * inverse;
    Lanes level = lowest;
    if (const auto& uneven = format.uneven_levels; uneven.empty()) {
      level = wanted > lowest ? wanted : lowest;
      level = level < highest ? level : highest;
      level = (level + k_rounder) - k_rounder;
    } else {
      for (size_t code = 1; code < uneven.size(); ++code) {
        level = wanted > (uneven[code - 1] + uneven[code]) / 2 ? zero + uneven[code] : level;
      }
    }
    trials.level[index] = level;
    trials.error[index] = shifted - level * trials.scale;
    const Lanes left = trials.error[index] + carried;
    cost += left * left * metric.price[index];
  }
  trials.cost = cost;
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
  const auto lane = [](const Lanes& lanes) { return reinterpret_cast<const float*>(&lanes); };
  int best = 0;
  float cost = lane(trials.cost)[0];
  for (int grid = 1; grid < k_grids; ++grid) {
    best = lane(trials.cost)[grid] < cost ? grid : best;
    cost = std::min(cost, lane(trials.cost)[grid]);
  }

  RoundedBlock block;
  block.grid = {lane(trials.scale)[best], lane(trials.offset)[best]};
  block.cost = cost;
  for (int index = 0; index < format.width; ++index) {
    const float level = lane(trials.level[index])[best];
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
