#include "quantize/plan/kl_estimates.hpp"

#include "cache/cache.hpp"
#include "quantize/calibration/overflow.hpp"
#include "quantize/plan/kl_survey.hpp"
#include "quantize/replay/tensors.hpp"
#include "quantize/rounding/formats.hpp"
#include "quantize/sources.hpp"
#include "quantize/stock.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <cmath>
#include <set>

namespace armdyno {

ARMDYNO_DEFINE_JSON(KlEstimates, multiplied, looked_up)

namespace {

// Finished files lose this many times what the survey finds on calibration text, as the survey does not aim. On
// prose by people it is 0.42 for both SmolLM2-135M and Granite 350M, and our held-out prose is about a quarter harder.
constexpr double k_held_out_factor = 0.53;
constexpr double k_least_loss = 1e-12;

// For guesses: all of SmolLM2's matrices in Q4_0 with an imatrix, and what a weight of each kind loses against others.
constexpr double k_typical_kl = 0.15;
constexpr std::pair<std::string_view, double> k_loss_per_weight[] = {
    {"attn_v", 4}, {"attn_output", 1.5}, {"attn_k", 1.5}, {"ffn_down", 1.5}, {"attn_q.", 0.5}};
constexpr double k_lookup_loss_per_weight = 0.2;
// A quantized product rounds its input to 8 bits too, which costs this share of what Q4_0 weights do.
constexpr double k_activation_share = 0.08;

double loss_against_q4_0(ggml_type type) {
  const bool fits_weights_better = type == GGML_TYPE_IQ4_NL || type == GGML_TYPE_Q4_K || type == GGML_TYPE_Q5_K;
  return std::pow(4, 4.5 - bits_per_weight(type)) * (fits_weights_better ? 0.7 : 1);
}

KlEstimates guess(const Recipe& matrices, const GgufInfo& info) {
  std::set<std::string> multiplied;
  double all_weights = 0;
  for (const GgufTensor& tensor : info.multiplied_tensors()) {
    multiplied.insert(tensor.name);
    all_weights += static_cast<double>(tensor.rows * tensor.columns);
  }
  KlEstimates estimates;
  for (const auto& [name, stock_type] : matrices) {
    const GgufTensor& tensor = *info.find(name);
    const bool is_multiplied = multiplied.contains(tensor.name);
    double share = static_cast<double>(tensor.rows * tensor.columns) / all_weights;
    share *= is_multiplied ? 1 : k_lookup_loss_per_weight;
    for (const auto& [kind, factor] : k_loss_per_weight) {
      share *= contains(tensor.name, kind) ? factor : 1;
    }
    KlByType& losses = (is_multiplied ? estimates.multiplied : estimates.looked_up)[tensor.name];
    for (const ggml_type type : calibrated_types_for(tensor.columns)) {
      losses[type] = k_typical_kl * share * (loss_against_q4_0(type) + (is_multiplied ? k_activation_share : 0));
    }
  }
  return estimates;
}

// Scales the losses of the quantized types, and adds the others. Only the tensor's own type loses nothing.
void complete(KlByType& losses, const GgufTensor& tensor, double factor) {
  const double at_8_bits = losses.contains(GGML_TYPE_Q8_0) ? losses[GGML_TYPE_Q8_0] : 0;
  losses[GGML_TYPE_BF16] = at_8_bits / 8 + k_least_loss;
  losses[GGML_TYPE_F16] = at_8_bits / 512 + k_least_loss;
  losses[tensor.type] = 0;
  for (auto& [type, kl] : losses) {
    kl *= factor;
  }
}

} // namespace

std::vector<ggml_type> types_for(const GgufTensor& tensor) {
  std::vector<ggml_type> types = calibrated_types_for(tensor.columns);
  std::ranges::copy(std::set{GGML_TYPE_F16, GGML_TYPE_BF16, tensor.type}, std::back_inserter(types));
  return types;
}

KlEstimates estimate_kl(const SourceModel& model, const CalibrationOptions& options) {
  const CalibrationText text = calibration_text(model, options);
  const Json saved = cached_json({"estimates", assets::k_plan_sources, text.key}, [&] {
    const Recipe matrices = stock_recipe(model, "Q8_0"); // those that llama-quantize would quantize too
    const auto measured = survey_rounding(model, matrices, text);
    return Json{{"measured", measured.has_value()},
                {"estimates", measured ? *measured : guess(matrices, read_gguf_info(model.gguf))}};
  });
  KlEstimates estimates = saved.at("estimates");
  const double factor = saved.at("measured") ? k_held_out_factor : 1;
  const SourceTensors tensors(model.gguf);
  auto peaks = activation_peaks(model, text);
  for (auto& [name, losses] : estimates.multiplied) {
    complete(losses, tensors.at(name), factor);
    const Peaks& own_peaks = peaks[name];
    std::erase_if(losses, [&](const auto& option) { return may_overflow(option.first, own_peaks); });
  }
  for (auto& [name, losses] : estimates.looked_up) {
    complete(losses, tensors.at(name), factor);
  }
  return estimates;
}

} // namespace armdyno
