#include "quantize/plan/within_budget.hpp"

#include "cache/cache.hpp"
#include "quality/reference.hpp"
#include "quantize/calibration/favourite.hpp"
#include "quantize/calibration/text.hpp"
#include "quantize/plan/recipe_search.hpp"
#include "quantize/sources.hpp"
#include "results/budget.hpp"
#include "util/error.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace armdyno {

ARMDYNO_DEFINE_JSON(CalibratedFile, method, sha256)
ARMDYNO_DEFINE_JSON(BudgetedFile, file, recipe, quality, files_tried)

namespace {

std::optional<Quality> score_if_finite(const Reference& reference, const std::filesystem::path& file,
                                       std::string name) {
  try {
    return score_file(reference, file, {.name = std::move(name)});
  } catch (const NotFinite&) {
    return std::nullopt;
  }
}

CalibratedFile file_for(const SourceModel& model, const Recipe& recipe, const CalibrationOptions& calibration) {
  const GgufInfo info = read_gguf_info(model.gguf);
  const bool changes_nothing = std::ranges::all_of(recipe, [&](const auto& entry) {
    const GgufTensor* tensor = info.find(entry.first);
    return tensor != nullptr && tensor->type == entry.second;
  });
  return changes_nothing ? CalibratedFile{model.gguf, "original", model.key}
                         : quantize_calibrated(model, recipe, calibration);
}

BudgetedFile search(const SourceModel& model, double max_kl, const RecipeSpace& space, const Reference& reference,
                    const CalibrationOptions& calibration) {
  const Budget budget{.max_kl = max_kl,
                      .yardstick =
                          score_if_finite(reference, careful_stock_favourite(model, calibration), "stock Q4_K_M")};
  std::map<Recipe, BudgetedFile> finite;
  int files_tried = 0;
  // Estimates are made on the text that the rounding fits, which flatters them the more the shorter it is.
  const double trust = std::pow(static_cast<double>(calibration.tokens) / k_most_calibration_tokens, 0.08);
  const Plan best = search_plans(space, trust * max_kl, [&](const Plan& plan) -> double {
    note(fmt::format("Trying {}.", describe_recipe(plan.recipe)));
    ++files_tried;
    const CalibratedFile file = file_for(model, plan.recipe, calibration);
    const auto quality = score_if_finite(reference, file.path, "that file");
    if (!quality) {
      note("Its predictions are not finite.");
      return INFINITY;
    }
    finite[plan.recipe] = {file, plan.recipe, *quality};
    const double used = budget.used({.quality = quality});
    note(fmt::format("KL {:.4f} ± {:.4f}: {:.0f}% of the tightest limit.", quality->kl, quality->kl_error, 100 * used));
    return used;
  });
  if (!finite.contains(best.recipe)) {
    throw InputError(fmt::format("no file made from {} gives finite predictions", model.name),
                     "Download or convert the model again.");
  }
  finite[best.recipe].files_tried = files_tried;
  return finite[best.recipe];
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

BudgetedFile quantize_within_budget(const SourceModel& model, double max_kl, const PendingKernelTimes& times,
                                    const RecipeGoal& goal, const std::vector<Request>& user_prompts,
                                    const CalibrationOptions& calibration) {
  require_original(model);
  const GgufInfo info = read_gguf_info(model.gguf);
  const KlEstimates estimates = estimate_kl(model, calibration);
  const auto reference = held_out_reference(model, user_prompts);
  const RecipeSpace space(info, estimates, times_on_best_builds(info, estimates, times.get(), goal, max_kl), goal);
  const CacheKey key(
      "recipes", assets::k_plan_sources,
      {calibration_text(model, calibration).key, reference->key, max_kl, goal.prefill_tokens, goal.decode_tokens});
  // A file that had to be made again may differ from the one that was scored.
  const auto still_holds = [&](const BudgetedFile& saved) {
    return is_still_cheapest(space, saved.recipe) &&
           file_for(model, saved.recipe, calibration).sha256 == saved.file.sha256;
  };
  BudgetedFile result =
      cached_json(key, [&]() -> Json { return search(model, max_kl, space, *reference, calibration); }, still_holds);
  result.file = file_for(model, result.recipe, calibration);
  return result;
}

} // namespace armdyno
