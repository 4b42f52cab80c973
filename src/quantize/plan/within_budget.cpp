#include "quantize/plan/within_budget.hpp"

#include "cache/result_cache.hpp"
#include "quality/reference.hpp"
#include "quantize/plan/recipe_search.hpp"
#include "quantize/rounding/method.hpp"
#include "quantize/stock.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace armdyno {

ARMDYNO_DEFINE_JSON(CalibratedFile, path, method)
ARMDYNO_DEFINE_JSON(BudgetedFile, file, recipe, quality, files_tried)

namespace {

constexpr int k_search_version = 2;

BudgetedFile search(const SourceModel& model, double max_kl, const RecipeSpace& space,
                    const CalibrationOptions& calibration, const std::vector<Request>& user_prompts) {
  const auto reference = held_out_reference(model, user_prompts);
  const Quality stock = score_file(*reference, stock_file(model, "Q4_K_M"));
  std::map<Recipe, BudgetedFile> tried;
  const Plan best = search_plans(space, max_kl, [&](const Plan& plan) {
    note(fmt::format("Trying {}.", describe_recipe(plan.recipe)));
    const bool rounds = std::ranges::any_of(plan.recipe, ggml_is_quantized, &Recipe::value_type::second);
    const CalibratedFile file =
        rounds ? quantize_calibrated(model, plan.recipe, calibration) : CalibratedFile{model.gguf, "original"};
    const Quality quality = score_file(*reference, file.path);
    tried[plan.recipe] = {file, plan.recipe, quality};
    const double used = budget_used(quality, stock, max_kl);
    note(fmt::format("KL {:.4f} ± {:.4f}: {:.0f}% of the tightest limit.", quality.kl, quality.kl_error, 100 * used));
    return used;
  });
  BudgetedFile result = tried.at(best.recipe);
  result.files_tried = static_cast<int>(tried.size());
  return result;
}

} // namespace

std::vector<Kernel> candidate_kernels(const SourceModel& model) {
  std::set<Kernel> kernels;
  for (const GgufTensor& tensor : read_gguf_info(model.gguf).multiplied_tensors()) {
    for (const ggml_type type : types_for(tensor)) {
      kernels.insert({type, tensor.columns, tensor.rows});
    }
  }
  return {kernels.begin(), kernels.end()};
}

BudgetedFile quantize_within_budget(const SourceModel& model, double max_kl, const KernelTimes& times,
                                    const RecipeGoal& goal, const std::vector<Request>& user_prompts, uint32_t seed) {
  require_original(model);
  const CalibrationOptions calibration{seed, split_prompts(user_prompts).calibration};
  const RecipeSpace space(read_gguf_info(model.gguf), estimate_kl(model, calibration), times, goal);
  return cached_result(
      "budget",
      {k_search_version, k_method_version, held_out_text_key(), model.key, max_kl, goal.prefill_tokens,
       goal.decode_tokens, user_prompts, seed},
      [&]() -> Json { return search(model, max_kl, space, calibration, user_prompts); },
      [&](const BudgetedFile& saved) {
        return std::filesystem::exists(saved.file.path) && is_still_cheapest(space, saved.recipe);
      });
}

} // namespace armdyno
