#include "quantize/plan/recipe_search.hpp"

#include <algorithm>
#include <cmath>

namespace armdyno {
namespace {

// The share of the budget to aim at after 0, 1, 2... misses. The last is the unquantized model.
constexpr double k_aims[] = {0.95, 0.95, 0.88, 0.7, 0.35, 0};
// The estimates are for prose. Of the tightest limit, files of SmolLM2-135M and Granite used up to 1.5 and 1.2 times
// that.
constexpr double k_first_aim = 0.63;
constexpr size_t k_max_checks_once_met = 3;
constexpr double k_gain_worth_a_check = 0.03;
constexpr double k_timing_noise = 0.05;
// A file that predicts no numbers says nothing of how far off it is.
constexpr double k_used_if_not_finite = 2;

struct Attempt {
  Plan plan;
  double used;
};

// The predicted loss at which a file should use `aim` of its budget, on a line between the attempts on either side.
double loss_for(const std::vector<Attempt>& attempts, double aim) {
  const Attempt* below = nullptr;
  const Attempt* above = nullptr;
  for (const Attempt& attempt : attempts) {
    if (attempt.used < aim && (below == nullptr || attempt.plan.loss > below->plan.loss)) {
      below = &attempt;
    } else if (attempt.used >= aim && (above == nullptr || attempt.plan.loss < above->plan.loss)) {
      above = &attempt;
    }
  }
  if (above == nullptr) {
    return below == nullptr ? 0 : below->plan.loss * aim / std::max(below->used, 1e-3);
  }
  const double used_above = std::isfinite(above->used) ? above->used : k_used_if_not_finite;
  if (below == nullptr || below->plan.loss >= above->plan.loss) {
    return aim > 0 ? above->plan.loss * aim / used_above : 0;
  }
  return std::lerp(below->plan.loss, above->plan.loss, (aim - below->used) / (used_above - below->used));
}

const Attempt& best_of(const std::vector<Attempt>& attempts) {
  return *std::ranges::min_element(
      attempts, {}, [](const Attempt& attempt) { return std::pair(std::max(attempt.used, 1.0), attempt.plan.cost); });
}

} // namespace

Plan search_plans(const RecipeSpace& space, double max_kl, const PlanCheck& check) {
  std::vector<Attempt> attempts;
  for (size_t misses = 0; misses < std::size(k_aims);) {
    Plan plan = space.cheapest(attempts.empty() ? k_first_aim * max_kl : loss_for(attempts, k_aims[misses]));
    if (!attempts.empty() && best_of(attempts).used <= 1 &&
        (attempts.size() >= k_max_checks_once_met ||
         plan.cost > (1 - k_gain_worth_a_check) * best_of(attempts).plan.cost)) {
      break;
    }
    if (std::ranges::any_of(attempts, [&](const Attempt& attempt) { return attempt.plan.recipe == plan.recipe; })) {
      ++misses;
      continue;
    }
    const double used = check(plan);
    misses += used > 1 ? 1 : 0;
    attempts.push_back({std::move(plan), used});
  }
  return best_of(attempts).plan;
}

bool is_still_cheapest(const RecipeSpace& space, const Recipe& recipe) {
  const auto plan = space.evaluate(recipe);
  return plan && plan->cost <= (1 + k_timing_noise) * space.cheapest(plan->loss).cost;
}

} // namespace armdyno
