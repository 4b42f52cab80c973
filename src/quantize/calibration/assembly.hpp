#pragma once

#include "quantize/calibration/shelf.hpp"
#include "quantize/recipe.hpp"
#include "quantize/replay/tensors.hpp"

namespace armdyno {

// Writes the source's metadata and tensors, with those on the shelf in place of their namesakes.
void assemble_file(const fs::path& path, const SourceTensors& tensors, const Recipe& recipe, const Shelf& shelf);

} // namespace armdyno
