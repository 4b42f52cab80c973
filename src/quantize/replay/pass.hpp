#pragma once

#include "quantize/recipe.hpp"
#include "quantize/replay/graph.hpp"
#include "quantize/replay/window.hpp"

#include <functional>

namespace armdyno {

// What one step multiplies by or adds.
struct StepWeights {
  BriefMatrix matrix;
  Matrix vector;
};

std::vector<StepWeights> read_weights(const Section& section, const SourceTensors& tensors);

// One window on its way through one section. Values are computed when first asked for, with the weights as they
// are then, and kept.
class Pass {
public:
  Pass(const Section& section, const std::vector<StepWeights>& weights, const Window& window, Slice<const float> input);

  const Matrix& value(int step);
  // Forgets every value but this one and the input.
  void keep_only(int step);

  // From the gradient at `step` to that at the input, showing the gradient at each product's output on the way.
  Matrix backward(int step, Matrix gradient, const std::function<void(int, const Matrix&)>& at_product);

private:
  Matrix compute(int index);
  std::vector<Matrix> input_gradients(int index, Matrix gradient);

  const Section& m_section;
  const std::vector<StepWeights>& m_weights;
  const Window& m_window;
  std::vector<Matrix> m_values;
};

// The stream that enters the first section.
Matrix embed(const Matrix& embedding, std::span<const Window> windows);

// How far the head's inputs, computed a section at a time, are from llama.cpp's, as a share of their size.
// `text` is the one that the graph was recorded with.
double replay_error(const Graph& graph, const SourceTensors& tensors, const Tokens& text);

// Empty unless the graph can be recorded, has every matrix of the recipe, and replays to give what llama.cpp's own pass
// does.
std::optional<Graph> checked_graph(const fs::path& gguf, const SourceTensors& tensors, const Windows& windows,
                                   const Recipe& recipe);

} // namespace armdyno
