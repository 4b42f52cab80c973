#pragma once

#include "quantize/calibration/text.hpp"
#include "quantize/plan/kl_estimates.hpp"

// Losses from llama.cpp's own forward pass, so for any architecture.
namespace armdyno {

// Rounds part of every matrix, on the original model's own inputs. Each error is priced by adding noise of its size to
// that matrix's output alone, and seeing how far the predictions move.
KlEstimates survey_by_probing(const SourceModel& model, const Recipe& matrices, const CalibrationText& text);

// The variance that each type adds to the logits. Cached.
KlByType head_errors(const SourceModel& model, const CalibrationText& text);

} // namespace armdyno
