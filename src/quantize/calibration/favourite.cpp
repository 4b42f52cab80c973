#include "quantize/calibration/favourite.hpp"

#include "quantize/calibration/text.hpp"
#include "quantize/replay/graph.hpp"
#include "quantize/sources.hpp"
#include "quantize/stock.hpp"
#include "results/run.hpp"
#include "util/progress.hpp"

namespace armdyno {
namespace {

constexpr int64_t k_tokens = 4096;
constexpr size_t k_outputs = 256; // of each text; the last layer sees no others

// As llama-imatrix collects it: the layers' matrices alone. Experts share one, where it keeps them apart.
Imatrix measure_imatrix(const SourceModel& source, std::span<const Window> windows) {
  const auto model = load_plain_model(source.gguf);
  const auto texts = equal_texts(windows, llama_model_n_ctx_train(model.get()), k_tokens);
  Imatrix energies;
  const auto visit = [&](const ggml_tensor* node) {
    const ggml_tensor* weights = node->src[0];
    std::vector<float>& sums = energies[weights->name];
    sums.resize(weights->ne[0] * weights->ne[2]);
    for (int64_t index = 0; index < ggml_nrows(node->src[1]); ++index) {
      const float* row = float_row(node->src[1], index);
      for (int64_t column = 0; column < weights->ne[0]; ++column) {
        sums[column] += row[column] * row[column] / k_tokens;
      }
    }
    for (int64_t expert = 1; expert < weights->ne[2]; ++expert) {
      std::copy_n(sums.begin(), weights->ne[0], sums.begin() + expert * weights->ne[0]);
    }
  };
  ObservedContext context(
      *model, {1, texts[0].size(), k_outputs},
      [](const ggml_tensor* node) { return multiplies_weights(node) && layer_of(node->src[0]->name); }, visit);
  Progress progress("Collecting an imatrix for the stock file", static_cast<double>(texts.size()));
  for (const Tokens& text : texts) {
    context.run({text});
    progress.advance();
  }
  return energies;
}

} // namespace

std::filesystem::path careful_stock_favourite(const SourceModel& model, const CalibrationOptions& options) {
  const CalibrationText text = calibration_text(model, options);
  return stock_file(model, k_stock_favourite, {text.key + std::string(assets::k_rounding_sources), [&] {
                                                 return measure_imatrix(model, text.windows);
                                               }});
}

} // namespace armdyno
