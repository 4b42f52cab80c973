#include "quantize/plan/kl_estimates.hpp"

#include "cache/result_cache.hpp"
#include "quantize/plan/kl_survey.hpp"
#include "quantize/rounding/method.hpp"
#include "quantize/stock.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <cmath>
#include <set>

namespace armdyno {

ARMDYNO_DEFINE_JSON(KlEstimates, multiplied, looked_up)

namespace {

constexpr int k_estimates_version = 2;

// Finished files lose this many times what the survey finds on calibration text.
constexpr double k_held_out_factor = 0.77;
// A quantized product rounds its input to 8 bits too, which costs this share of what Q4_0 weights do.
constexpr double k_activation_share = 0.08;

// For guesses: all of SmolLM2's matrices in Q4_0 with an imatrix, and what a weight of each kind loses against others.
constexpr double k_typical_kl = 0.15;
constexpr std::pair<std::string_view, double> k_loss_per_weight[] = {
    {"attn_v", 4}, {"attn_output", 1.5}, {"attn_k", 1.5}, {"ffn_down", 1.5}, {"attn_q.", 0.5}};
constexpr double k_lookup_loss_per_weight = 0.2;

double loss_against_q4_0(ggml_type type) {
  const double bits = 8.0 * static_cast<double>(ggml_type_size(type)) / static_cast<double>(ggml_blck_size(type));
  const bool fits_weights_better = type == GGML_TYPE_IQ4_NL || type == GGML_TYPE_Q4_K || type == GGML_TYPE_Q5_K;
  return std::pow(4, 4.5 - bits) * (fits_weights_better ? 0.7 : 1);
}

KlEstimates guess(const std::vector<GgufTensor>& matrices, const GgufInfo& info) {
  std::set<std::string> multiplied;
  double all_weights = 0;
  for (const GgufTensor& tensor : info.multiplied_tensors()) {
    multiplied.insert(tensor.name);
    all_weights += static_cast<double>(tensor.rows * tensor.columns);
  }
  KlEstimates estimates;
  for (const GgufTensor& tensor : matrices) {
    const bool is_multiplied = multiplied.contains(tensor.name);
    double share = static_cast<double>(tensor.rows * tensor.columns) / all_weights;
    share *= is_multiplied ? 1 : k_lookup_loss_per_weight;
    for (const auto& [kind, factor] : k_loss_per_weight) {
      share *= contains(tensor.name, kind) ? factor : 1;
    }
    for (const ggml_type type : types_for(tensor)) {
      (is_multiplied ? estimates.multiplied : estimates.looked_up)[tensor.name][type] =
          type == tensor.type ? 0 : k_typical_kl * share * loss_against_q4_0(type);
    }
  }
  return estimates;
}

void scale(KlByType& losses, double factor, double activation_share) {
  const double activations = losses.contains(GGML_TYPE_Q4_0) ? activation_share * losses[GGML_TYPE_Q4_0] : 0;
  for (auto& [type, kl] : losses) {
    kl = ggml_is_quantized(type) ? factor * (kl + activations) : 0;
  }
}

} // namespace

std::vector<GgufTensor> quantizable_tensors(const SourceModel& model) {
  const Recipe stock = stock_recipe(model, "Q8_0");
  auto tensors = read_gguf_info(model.gguf).tensors;
  std::erase_if(tensors, [&](const GgufTensor& tensor) { return !stock.contains(tensor.name); });
  return tensors;
}

std::vector<ggml_type> types_for(const GgufTensor& tensor) {
  std::vector<ggml_type> types;
  std::ranges::copy_if(k_calibrated_types, std::back_inserter(types),
                       [&](ggml_type type) { return tensor.columns % ggml_blck_size(type) == 0; });
  types.push_back(tensor.type);
  return types;
}

KlEstimates estimate_kl(const SourceModel& model, const CalibrationOptions& options) {
  const CalibrationText text = calibration_text(model, options);
  const Json saved = cached_result("estimates", {k_estimates_version, k_method_version, text.key}, [&] {
    const auto matrices = quantizable_tensors(model);
    const auto measured = survey_rounding(model, matrices, text);
    return Json{{"measured", measured.has_value()},
                {"estimates", measured ? *measured : guess(matrices, read_gguf_info(model.gguf))}};
  });
  KlEstimates estimates = saved.at("estimates");
  const double factor = saved.at("measured") ? k_held_out_factor : 1;
  for (auto& [name, losses] : estimates.multiplied) {
    scale(losses, factor, k_activation_share);
  }
  for (auto& [name, losses] : estimates.looked_up) {
    scale(losses, factor, 0);
  }
  return estimates;
}

} // namespace armdyno
