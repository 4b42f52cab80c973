#pragma once

#include "quantize/calibration/folding.hpp"

namespace armdyno {

// llama.cpp rounds the input of a K-quant in blocks of 256, so a few huge channels coarsen all the others. A tied
// head cannot be balanced freely, since its rows are the model's inputs too. But the first layer can be made to
// expect scaled channels, and after it the embedding is a small part of the residual stream.
struct TiedHeadBalance {
  std::vector<float> column_scales;                  // of the embedding
  std::map<std::string, std::vector<float>> factors; // for the channels of the tensors that make up for them
  double loss = 0;                                   // the KL that rounding the head's input and scaling leave

  // `packed` must hold the section's rounded products.
  void apply(const Section& section, const Recipe& recipe, const SourceTensors& tensors, PackedTensors& packed) const;
};

bool rounds_input_coarsely(ggml_type type);

// Tries a few strengths on the window that the graph was recorded with. The best may be to scale nothing.
TiedHeadBalance balance_tied_head(const Graph& graph, const SourceTensors& tensors, const Recipe& recipe,
                                  const Tokens& window, std::span<const float> row_weights);

} // namespace armdyno
