#pragma once

#include "quantize/calibration/shelf.hpp"
#include "quantize/calibration/text.hpp"
#include "quantize/recipe.hpp"
#include "quantize/replay/tensors.hpp"

namespace armdyno {

// For graphs that cannot be replayed: ggml's own rounding, guided by the mean square of each input channel over
// whole passes (an imatrix). Puts each tensor's bytes on the shelf under its name.
void round_by_importance(const SourceModel& model, const SourceTensors& tensors, const CalibrationText& text,
                         const Recipe& recipe, const Shelf& shelf);

} // namespace armdyno
