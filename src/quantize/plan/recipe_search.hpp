#pragma once

#include "quantize/plan/recipe_space.hpp"

namespace armdyno {

// Makes a plan's file, and returns its Budget::used(), or infinity if its predictions are not finite.
using PlanCheck = std::function<double(const Plan&)>;

// The cheapest plan that was checked and qualified, or the nearest if none did. Checks cost minutes, so there are
// usually one or two, and never two of one recipe. `max_kl` only sets the first aim.
Plan search_plans(const RecipeSpace& space, double max_kl, const PlanCheck& check);

// Whether a recipe that was found with other kernel times is, within their noise, as good as any for these.
bool is_still_cheapest(const RecipeSpace& space, const Recipe& recipe);

} // namespace armdyno
