#include "quantize/plan/kl_estimates.hpp"

#include "cache/cache.hpp"
#include "quantize/calibration/overflow.hpp"
#include "quantize/plan/kl_survey.hpp"
#include "quantize/plan/probe_survey.hpp"
#include "quantize/replay/tensors.hpp"
#include "quantize/sources.hpp"
#include "quantize/stock.hpp"
#include "util/json.hpp"

#include <set>

namespace armdyno {

ARMDYNO_DEFINE_JSON(KlEstimates, multiplied, looked_up)

namespace {

// Finished files lose this many times what the survey finds on calibration text, as the survey does not aim. On
// prose by people it is 0.42 for both SmolLM2-135M and Granite 350M, and our held-out prose is about a quarter harder.
constexpr double k_held_out_factor = 0.53;
constexpr double k_least_loss = 1e-12;

// Scales the losses of the quantized types, and adds the others. Only the tensor's own type loses nothing.
void complete(KlByType& losses, const GgufTensor& tensor) {
  const double at_8_bits = losses.contains(GGML_TYPE_Q8_0) ? losses[GGML_TYPE_Q8_0] : 0;
  losses[GGML_TYPE_BF16] = at_8_bits / 8 + k_least_loss;
  losses[GGML_TYPE_F16] = at_8_bits / 512 + k_least_loss;
  losses[tensor.type] = 0;
  for (auto& [type, kl] : losses) {
    kl *= k_held_out_factor;
  }
}

KlEstimates survey(const SourceModel& model, const SourceTensors& tensors, const CalibrationText& text) {
  const Recipe matrices = stock_recipe(model, "Q8_0"); // those that llama-quantize would quantize too
  const auto by_gradients = survey_rounding(model, matrices, text);
  KlEstimates estimates = by_gradients ? *by_gradients : survey_by_probing(model, matrices, text);
  if (tensors.head_is_tied() && estimates.multiplied.contains(k_separate_head_tensor) && !takes_separate_head(model)) {
    estimates.multiplied.erase(k_separate_head_tensor);
    estimates.looked_up.erase(k_embedding_tensor);
  }
  return estimates;
}

} // namespace

std::vector<ggml_type> types_for(const GgufTensor& tensor) {
  std::vector<ggml_type> types = calibrated_types_for(tensor.columns);
  types.append_range(std::set{GGML_TYPE_F16, GGML_TYPE_BF16, tensor.type});
  return types;
}

KlEstimates estimate_kl(const SourceModel& model, const CalibrationOptions& options) {
  const CalibrationText text = calibration_text(model, options);
  const SourceTensors tensors(model.gguf);
  KlEstimates estimates = cached_json({"estimates", assets::k_plan_sources, text.key},
                                      [&]() -> Json { return survey(model, tensors, text); });
  auto peaks = activation_peaks(model, text);
  for (auto& [name, losses] : estimates.multiplied) {
    complete(losses, tensors.at(name));
    const Peaks& own_peaks = peaks[name];
    std::erase_if(losses, [&](const auto& option) { return may_overflow(option.first, own_peaks); });
  }
  for (auto& [name, losses] : estimates.looked_up) {
    complete(losses, tensors.at(name));
  }
  return estimates;
}

} // namespace armdyno
