#pragma once

#include "linalg/matrix.hpp"

#include <ggml.h>

#include <array>
#include <string>

namespace armdyno {

constexpr int k_block = 32;

// Each weight of a block is scale * level - offset.
struct Grid {
  float scale = 0;
  float offset = 0;
};

// In K-quants, the scales and offsets of 256 weights are whole multiples of these.
using GridUnits = Grid;

// One of ggml's block formats, as far as rounding needs to know it.
struct Format {
  ggml_type type;
  int width; // weights that share a grid
  int lowest_level;
  int highest_level;
  std::span<const float> uneven_levels; // empty if every integer in between is a level
  int most_units;                       // in a scale or an offset; 0 where the scale is an F16 of its own

  bool has_offset() const { return lowest_level == 0; }
};

// Null for types that are left to ggml's own rounding.
const Format* find_format(ggml_type type);

// Writes one of ggml's blocks. `codes` count up from the lowest level.
void pack_block(const Format& format, const uint8_t* codes, const Grid* grids, GridUnits units, char* out);

// With its share of the scales.
float bits_per_weight(ggml_type type);

// ggml's own conversions, for any type. `importance` has one entry a column, or none.
std::string pack_plainly(Slice<const float> weights, ggml_type type, std::span<const float> importance = {});
Matrix unpack(std::string_view packed, ggml_type type, int64_t columns);

} // namespace armdyno
