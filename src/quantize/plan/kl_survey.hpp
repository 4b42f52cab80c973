#pragma once

#include "quantize/calibration/text.hpp"
#include "quantize/plan/kl_estimates.hpp"

namespace armdyno {

// Rounds part of every matrix as the quantizer would, on the original model's own inputs, and prices the errors by
// the gradients of its predictions. Empty if the model cannot be run a layer at a time.
std::optional<KlEstimates> survey_rounding(const SourceModel& model, const Recipe& matrices,
                                           const CalibrationText& text);

} // namespace armdyno
