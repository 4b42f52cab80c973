#pragma once

#include "quantize/replay/graph.hpp"
#include "quantize/replay/window.hpp"

// The steps that are more than a product or a sum, each beside its derivative. A function named *_back takes the
// gradient at the step's output, and gives those at its inputs.

namespace armdyno {

Matrix normalize(const Step& step, const Matrix& input);
Matrix normalize_back(const Step& step, const Matrix& input, Matrix gradient);

Matrix rotate(const Step& step, const Window& window, const Matrix& input);
Matrix rotate_back(const Step& step, const Window& window, const Matrix& gradient);

Matrix gate(const Step& step, const Matrix& gates, const Matrix& values);
std::vector<Matrix> gate_back(const Step& step, const Matrix& gates, const Matrix& values, Matrix gradient);

Matrix attend(const Step& step, const Window& window, const Matrix& queries, const Matrix& keys, const Matrix& values);
std::vector<Matrix> attend_back(const Step& step, const Window& window, const Matrix& queries, const Matrix& keys,
                                const Matrix& values, const Matrix& gradient);

void softmax(std::span<float> values);

} // namespace armdyno
