#pragma once

#include "quantize/calibrated.hpp"

namespace armdyno {

// llama-quantize's types under this name. With a note, one whose kernels could overflow on the model's activations
// gives way to a safe one, and the head's to a smaller one that loses less.
Recipe calibrated_recipe(const SourceModel& model, std::string_view type, const CalibrationOptions& options);

} // namespace armdyno
