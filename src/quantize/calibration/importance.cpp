#include "quantize/calibration/importance.hpp"

#include "quantize/replay/graph.hpp"
#include "quantize/rounding/formats.hpp"
#include "util/progress.hpp"

#include <cmath>

namespace armdyno {
namespace {

constexpr size_t k_most_windows = 16;
constexpr size_t k_outputs_per_window = 128;

// By tensor. The experts of a mixture are pooled.
using Energies = std::map<std::string, std::vector<float>>;

bool add_energies(ggml_tensor* node, bool asking, void* user) {
  if (asking) {
    return (node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID) && node->src[0]->op == GGML_OP_NONE &&
           node->src[1]->type == GGML_TYPE_F32 && ggml_is_contiguous(node->src[1]);
  }
  const ggml_tensor* input = node->src[1];
  std::vector<float>& energies = (*static_cast<Energies*>(user))[node->src[0]->name];
  energies.resize(input->ne[0], 1e-12F);
  for (int64_t row = 0; row < ggml_nrows(input); ++row) {
    const float* values = static_cast<const float*>(input->data) + row * input->ne[0];
    for (size_t column = 0; column < energies.size(); ++column) {
      energies[column] += std::isfinite(values[column]) ? values[column] * values[column] : 0;
    }
  }
  return true;
}

Energies measure_energies(const SourceModel& source, const CalibrationText& text) {
  const auto windows = std::span(text.windows).first(std::min(k_most_windows, text.windows.size()));
  const auto model = load_plain_model(source.gguf);
  Energies energies;
  ObservedContext context(*model, windows[0].size(), add_energies, &energies);
  Progress progress("Measuring an imatrix", static_cast<double>(windows.size()));
  for (const Tokens& window : windows) {
    check_interrupt();
    context.run(window, k_outputs_per_window);
    progress.advance();
  }
  return energies;
}

} // namespace

void round_by_importance(const SourceModel& model, const SourceTensors& tensors, const CalibrationText& text,
                         const Recipe& recipe, const Shelf& shelf) {
  Energies energies = measure_energies(model, text);
  Progress progress("Rounding weights", static_cast<double>(recipe.size()));
  for (const auto& [name, type] : recipe) {
    if (!shelf.has(name)) {
      std::vector<float>& importance = energies[tensors.at(name).name];
      importance.resize(tensors.at(name).columns, 1);
      shelf.put(name, pack_plainly(tensors.values(name).all(), type, importance));
    }
    progress.advance();
  }
}

} // namespace armdyno
