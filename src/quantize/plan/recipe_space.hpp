#pragma once

#include "model/gguf/info.hpp"
#include "quantize/plan/kl_estimates.hpp"
#include "quantize/plan/knapsack.hpp"
#include "quantize/plan/within_budget.hpp"

namespace armdyno {

struct Plan {
  Recipe recipe;
  double cost = 0; // microseconds spent on the goal's matrix products, or bytes
  double loss = 0; // the predicted KL
};

// Every recipe that a model can have, with its cost on one device and its predicted loss.
class RecipeSpace {
public:
  // A type without a time is not offered. Throws SystemError if that leaves a matrix with none.
  RecipeSpace(const GgufInfo& model, const KlEstimates& estimates, const KernelTimes& times, const RecipeGoal& goal);

  // The most faithful recipe if none is within `max_loss`.
  Plan cheapest(double max_loss) const;
  // Empty if the recipe is not in this space.
  std::optional<Plan> evaluate(const Recipe& recipe) const;

private:
  struct Option {
    Recipe types; // of one matrix, or of an embedding and the head that was tied to it
    Tradeoff tradeoff;
  };

  static void add(Plan& plan, const Option& option);

  std::vector<std::vector<Option>> m_items;
};

// The mean over the devices, each on whichever of its builds runs the cheapest recipe within `max_loss`. A device
// counts alike however slow it is.
KernelTimes times_on_best_builds(const GgufInfo& model, const KlEstimates& estimates,
                                 const std::vector<std::vector<KernelTimes>>& by_device, const RecipeGoal& goal,
                                 double max_loss);

} // namespace armdyno
