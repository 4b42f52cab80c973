#include "quantize/plan/named_recipe.hpp"

#include "quantize/calibration/overflow.hpp"
#include "quantize/plan/probe_survey.hpp"
#include "quantize/replay/tensors.hpp"
#include "quantize/rounding/formats.hpp"
#include "quantize/stock.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

namespace armdyno {
namespace {

// The fastest first.
constexpr std::array k_heads_with_short_blocks = {GGML_TYPE_Q4_0, GGML_TYPE_Q5_0};

// For a K-quant, llama.cpp rounds the input in blocks of 256, and the head's few huge channels coarsen all the rest.
void spare_the_heads_input(Recipe& recipe, const SourceModel& model, const CalibrationText& text) {
  const auto head = recipe.find(recipe.contains(k_separate_head_tensor) ? k_separate_head_tensor : k_embedding_tensor);
  if (head == recipe.end() || ggml_blck_size(head->second) <= k_block) {
    return;
  }
  const KlByType errors = head_errors(model, text);
  for (const ggml_type type : k_heads_with_short_blocks) {
    if (errors.contains(head->second) && errors.at(type) < errors.at(head->second) &&
        bits_per_weight(type) <= bits_per_weight(head->second)) {
      note(fmt::format("{} loses less as {} than as {}, whose kernels round its input too coarsely.", head->first,
                       type_label(type), type_label(head->second)));
      head->second = type;
      return;
    }
  }
}

} // namespace

Recipe calibrated_recipe(const SourceModel& model, std::string_view type, const CalibrationOptions& options) {
  Recipe recipe = stock_recipe(model, type);
  const CalibrationText text = calibration_text(model, options);
  auto peaks = activation_peaks(model, text);
  spare_the_heads_input(recipe, model, text);
  const GgufInfo info = read_gguf_info(model.gguf);
  for (auto& [name, wanted] : recipe) {
    if (const ggml_type safe = safe_type(wanted, info.find(name)->columns, peaks[name]); safe != wanted) {
      note(fmt::format("{} meets values up to {:.0f}, which could overflow a kernel for {}, so it is {}.",
                       printable(name), std::max(peaks[name].input, peaks[name].output), type_label(wanted),
                       type_label(safe)));
      wanted = safe;
    }
  }
  return recipe;
}

} // namespace armdyno
