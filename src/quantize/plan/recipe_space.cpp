#include "quantize/plan/recipe_space.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

// A byte of file costs this share of what a byte that is multiplied by does, so that tables which are only looked up,
// and take no time, are still no larger than they need be.
constexpr double k_storage_price = 0.02;

double bytes_of(const GgufTensor& tensor, ggml_type type) {
  return static_cast<double>(ggml_row_size(type, tensor.columns)) * static_cast<double>(tensor.rows);
}

enum class Use { multiplied, looked_up };

class Prices {
public:
  Prices(const GgufInfo& model, const KernelTimes& times, const RecipeGoal& goal)
      : m_times(times), m_goal(goal), m_expert_share(model.active_expert_share) {
    double time = 0;
    double bytes = 0;
    for (const GgufTensor& tensor : model.multiplied_tensors()) {
      if (const auto product = multiplying(tensor, GGML_TYPE_Q8_0)) {
        time += *product;
        bytes += bytes_of(tensor, GGML_TYPE_Q8_0);
      }
    }
    m_byte_price = time > 0 ? k_storage_price * time / bytes : 1;
  }

  double storing(const GgufTensor& tensor, ggml_type type) const { return m_byte_price * bytes_of(tensor, type); }

  std::optional<double> multiplying(const GgufTensor& tensor, ggml_type type) const {
    if (m_goal.prefill_tokens == 0 && m_goal.decode_tokens == 0) {
      return 0;
    }
    const auto found = m_times.find({type, tensor.columns, tensor.rows});
    if (found == m_times.end()) {
      return std::nullopt;
    }
    const KernelTime& time = found->second;
    // A prompt needs the logits of its last token alone.
    const double prefill_us = layer_of(tensor.name) ? m_goal.prefill_tokens * time.prefill_us
                                                    : std::min(m_goal.prefill_tokens, 1.0) * time.decode_us;
    return (prefill_us + m_goal.decode_tokens * time.decode_us) * (tensor.name.contains("_exps.") ? m_expert_share : 1);
  }

private:
  const KernelTimes& m_times;
  RecipeGoal m_goal;
  double m_expert_share;
  double m_byte_price = 1;
};

} // namespace

RecipeSpace::RecipeSpace(const GgufInfo& model, const KlEstimates& estimates, const KernelTimes& times,
                         const RecipeGoal& goal) {
  const Prices prices(model, times, goal);
  const auto options_for = [&](Use use, const std::string& name, const GgufTensor& shape) {
    const auto& table = use == Use::multiplied ? estimates.multiplied : estimates.looked_up;
    std::vector<Option> options;
    for (const auto& [type, kl] : table.contains(name) ? table.at(name) : KlByType()) {
      const std::optional<double> time = use == Use::multiplied ? prices.multiplying(shape, type) : 0;
      if (time) {
        const double cost = *time + prices.storing(shape, type);
        options.push_back({{{name, type}}, {cost, kl}});
      }
    }
    return options;
  };

  for (const GgufTensor& tensor : model.tensors) {
    const bool multiplied = estimates.multiplied.contains(tensor.name);
    if (!multiplied && !estimates.looked_up.contains(tensor.name)) {
      continue;
    }
    auto options = options_for(multiplied ? Use::multiplied : Use::looked_up, tensor.name, tensor);
    if (options.empty()) {
      throw SystemError(fmt::format("the device gave no time for {} in any type", tensor.name),
                        "Run `armdyno clean`, then try again.");
    }
    if (multiplied) { // a tied embedding is in both tables if its head can be written separately
      for (const Option& table : options_for(Use::looked_up, tensor.name, tensor)) {
        for (Option head : options_for(Use::multiplied, "output.weight", tensor)) {
          head.types.insert(*table.types.begin());
          options.push_back(
              {head.types, {head.tradeoff.cost + table.tradeoff.cost, head.tradeoff.loss + table.tradeoff.loss}});
        }
      }
    }
    m_items.push_back(std::move(options));
  }
}

Plan RecipeSpace::cheapest(double max_loss) const {
  std::vector<std::vector<Tradeoff>> tradeoffs;
  for (const auto& options : m_items) {
    std::ranges::transform(options, std::back_inserter(tradeoffs.emplace_back()), &Option::tradeoff);
  }
  const auto chosen = cheapest_within(tradeoffs, max_loss);
  Plan plan;
  for (size_t item = 0; item < m_items.size(); ++item) {
    add(plan, m_items[item][chosen[item]]);
  }
  return plan;
}

std::optional<Plan> RecipeSpace::evaluate(const Recipe& recipe) const {
  Plan plan;
  for (const auto& options : m_items) {
    const Option* widest = nullptr;
    for (const Option& option : options) {
      if (std::ranges::includes(recipe, option.types) && (!widest || option.types.size() > widest->types.size())) {
        widest = &option;
      }
    }
    if (widest == nullptr) {
      return std::nullopt;
    }
    add(plan, *widest);
  }
  return plan.recipe == recipe ? std::optional(plan) : std::nullopt;
}

void RecipeSpace::add(Plan& plan, const Option& option) {
  plan.recipe.insert(option.types.begin(), option.types.end());
  plan.cost += option.tradeoff.cost;
  plan.loss += option.tradeoff.loss;
}

KernelTimes times_on_best_builds(const GgufInfo& model, const KlEstimates& estimates,
                                 const std::vector<std::vector<KernelTimes>>& by_device, const RecipeGoal& goal,
                                 double max_loss) {
  KernelTimes mean;
  double first_total_us = 0;
  for (const auto& by_build : by_device) {
    const KernelTimes& best = *std::ranges::min_element(by_build, {}, [&](const KernelTimes& times) {
      return RecipeSpace(model, estimates, times, goal).cheapest(max_loss).cost;
    });
    double total_us = 0;
    for (const auto& [kernel, time] : best) {
      total_us += time.decode_us;
    }
    first_total_us = first_total_us > 0 ? first_total_us : total_us;
    const double weight = first_total_us / total_us / static_cast<double>(by_device.size());
    for (const auto& [kernel, time] : best) {
      mean[kernel].decode_us += weight * time.decode_us;
      mean[kernel].prefill_us += weight * time.prefill_us;
    }
  }
  return mean;
}

} // namespace armdyno
