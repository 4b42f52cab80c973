#pragma once

#include "quantize/calibration/shelf.hpp"
#include "quantize/calibration/text.hpp"
#include "quantize/replay/graph.hpp"

namespace armdyno {

// How errors at each product's output reach the model's predictions, from one pass forward and one back through
// the original model. It does not depend on the recipe, so it is measured once and cached.
class Sensitivity {
public:
  // Shows progress, and resumes after a kill.
  Sensitivity(const Graph& graph, const SourceTensors& tensors, const CalibrationText& text);

  // How much each token should count for the products that share this one's input. With moments so weighted, half
  // the cost that rounding reports estimates the KL divergence that it causes.
  std::vector<float> token_weights(const std::string& first_product) const;
  // G of rounding/feedback.hpp. Empty for the head.
  Matrix output_moments(const std::string& product) const;
  // How much each row of the head matters, which follows how often its token is in the running. They add up to 1.
  std::vector<float> head_row_weights() const;
  // What prices an error in a row of the head, and in a row of the embedding.
  Matrix head_moments() const;
  Matrix embedding_moments() const;

private:
  Shelf m_shelf;
};

// Multiplied by these, rows give moments that are weighted by `token_weights`.
std::vector<float> square_roots(std::vector<float> token_weights);

} // namespace armdyno
