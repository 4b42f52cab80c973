#pragma once

#include "quantize/rounding/formats.hpp"

#include <optional>

namespace armdyno {

// The Q4_0 blocks that these weights were expanded from, as those of a checkpoint trained for Q4_0 are. Empty unless
// every block lies on such a grid, as nearly as 16 bits can say.
std::optional<std::string> pack_if_on_q4_0_grid(const Matrix& weights);

} // namespace armdyno
