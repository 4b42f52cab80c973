#include "results/budget.hpp"

#include "results/statistics.hpp"
#include "util/json.hpp"

#include <algorithm>

namespace armdyno {

ARMDYNO_DEFINE_JSON(Miss, limit, text, value, allowed)

namespace {

// Batch arithmetic alone flips a near-tie now and then. With this, 4 lost calls of 25 are clear and 3 are not.
constexpr double k_losable_tool_calls = 0.05;
constexpr double k_one_sided_95 = 0.9;

// Zero if unknown.
double yardstick_kl(const Budget& budget, const std::string& text) {
  return budget.yardstick && budget.yardstick->kl_by_text.contains(text) ? budget.yardstick->kl_by_text.at(text) : 0;
}

void add_kl_limits(const Budget& budget, const Evidence& evidence, std::vector<Miss>& limits) {
  const Quality quality = evidence.quality.value_or(Quality());
  const double kl = evidence.kl.value_or(quality.kl);
  if (quality.kl_by_text.empty()) {
    limits.push_back({Limit::kl, "", kl, budget.max_kl});
  }
  for (const auto& [text, text_kl] : quality.kl_by_text) {
    if (is_budgeted_text(text)) {
      const double error = quality.kl_error_by_text.contains(text) ? quality.kl_error_by_text.at(text) : 0;
      limits.push_back({Limit::kl, text, text_kl + error + kl - quality.kl, budget.max_kl});
    } else if (const double stock = yardstick_kl(budget, text), prose = yardstick_kl(budget, "prose");
               stock > 0 && prose > 0 && text != k_fresh_text) {
      limits.push_back({Limit::other_text, text, text_kl, stock / prose * budget.max_kl});
    }
  }
}

// Exceeded or not, the tightest first. There is at least one.
std::vector<Miss> limits_on(const Budget& budget, const Evidence& evidence) {
  std::vector<Miss> limits;
  add_kl_limits(budget, evidence, limits);
  if (const auto& agreement = evidence.agreement) {
    const double surely_lost = share_interval(agreement->lost_tool_calls, agreement->tool_calls, k_one_sided_95).low;
    limits.push_back({Limit::tool_calls, "", surely_lost, k_losable_tool_calls});
  }
  limits.push_back({Limit::memory, "", static_cast<double>(evidence.peak_memory_bytes.value_or(0)) * k_memory_noise,
                    static_cast<double>(budget.max_memory_bytes)});
  std::ranges::stable_sort(limits, std::greater(), &Miss::excess);
  return limits;
}

} // namespace

std::vector<Miss> Budget::check(const Evidence& evidence) const {
  auto misses = limits_on(*this, evidence);
  std::erase_if(misses, [](const Miss& each) { return each.value <= each.allowed; });
  return misses;
}

double Budget::used(const Evidence& evidence) const {
  return limits_on(*this, evidence).front().excess();
}

} // namespace armdyno
