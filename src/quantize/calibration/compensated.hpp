#pragma once

#include "quantize/calibration/sensitivity.hpp"
#include "quantize/recipe.hpp"

namespace armdyno {

// Rounds the recipe's tensors a section at a time, each aimed at what the original model computes, given the
// rounded sections before it. Puts the bytes of every tensor that changes on the shelf under its name, and
// carries on from what a killed run left there. The head counts as tied unless the recipe or the file separates it.
void round_with_compensation(const Graph& graph, const SourceTensors& tensors, const CalibrationText& text,
                             const Recipe& recipe, Shelf& shelf);

} // namespace armdyno
