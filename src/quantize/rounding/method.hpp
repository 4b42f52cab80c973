#pragma once

// The quantizer's constants, chosen on SmolLM2-135M and -1.7B, with prose that the benchmark does not score.

namespace armdyno {

// Where grids put a block's largest weight, in steps of the grid: from this far past the last level, inwards.
constexpr float k_most_steps_clipped = 0.8F;
constexpr float k_steps_tried = 2.6F;
constexpr float k_short_steps_tried = 1.6F;

// Shares of the diagonal that damp each kind of second moment. Those of inputs grow with channels per token.
constexpr float k_aim_damping = 0.1F;
constexpr float k_aim_damping_growth = 40.0F;
constexpr float k_input_damping = 0.04F;
constexpr float k_input_damping_growth = 3.0F;
constexpr float k_output_damping = 0.1F;
// And a share of the median entry, for channels that the text happened to leave quiet. For rounding it grows too.
constexpr float k_typical_damping = 0.15F;

} // namespace armdyno
