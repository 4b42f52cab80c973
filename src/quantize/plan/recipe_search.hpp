#pragma once

#include "quantize/plan/recipe_space.hpp"

namespace armdyno {

// How much of its tightest limit a file uses; it qualifies up to 1. Budgeted text, plus a standard error, is held to
// `max_kl`. Other text may not be worse than it would be in `stock` if that file's KL were `max_kl`.
double budget_used(const Quality& quality, const Quality& stock, double max_kl);

// Makes a plan's file, and returns its budget_used().
using PlanCheck = std::function<double(const Plan&)>;

// The cheapest plan that was checked and qualified, or the nearest if none did. Checks cost minutes, so there are
// usually one or two, and never two of one recipe.
Plan search_plans(const RecipeSpace& space, double max_kl, const PlanCheck& check);

// Whether a recipe that was found with other kernel times is, within their noise, as good as any for these.
bool is_still_cheapest(const RecipeSpace& space, const Recipe& recipe);

} // namespace armdyno
