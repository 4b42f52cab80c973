#pragma once

#include "quantize/calibration/shelf.hpp"
#include "quantize/calibration/text.hpp"
#include "quantize/recipe.hpp"
#include "quantize/replay/tensors.hpp"

namespace armdyno {

// For graphs that cannot be replayed. llama.cpp runs the text twice over in one batch and pauses at each matrix,
// which is aimed and rounded there and then; the second copy of the text goes on as the rounded model would compute
// it. There are no gradients, so tokens and rows count alike. Puts each tensor's bytes on the shelf under its name,
// and keeps those that a killed run left there.
void round_in_flight(const fs::path& gguf, const SourceTensors& tensors, const Windows& windows, const Recipe& recipe,
                     Shelf& shelf);

} // namespace armdyno
