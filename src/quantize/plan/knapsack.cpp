#include "quantize/plan/knapsack.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

namespace armdyno {
namespace {

constexpr size_t k_steps_per_item = 64;

// Least loss first, so that it wins ties in cost.
std::vector<size_t> by_loss(const std::vector<Tradeoff>& options) {
  std::vector<size_t> order(options.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](size_t index) { return std::pair(options[index].loss, options[index].cost); });
  return order;
}

} // namespace

std::vector<size_t> cheapest_within(const std::vector<std::vector<Tradeoff>>& items, double max_loss) {
  std::vector<std::vector<size_t>> orders;
  double spare = max_loss;
  for (const auto& options : items) {
    orders.push_back(by_loss(options));
    spare -= options[orders.back().front()].loss;
  }
  const size_t steps = spare > 0 ? k_steps_per_item * items.size() : 0;
  const auto steps_of = [&](size_t item, size_t option) {
    const double extra = items[item][option].loss - items[item][orders[item].front()].loss;
    return extra <= 0 ? 0
           : extra > spare
               ? steps + 1
               : std::min(steps, static_cast<size_t>(std::ceil(extra / spare * static_cast<double>(steps))));
  };

  // least[n] is the least cost of the items so far within n steps of loss.
  std::vector<double> least(steps + 1, 0);
  std::vector<std::vector<uint16_t>> picks(items.size(), std::vector<uint16_t>(steps + 1));
  for (size_t item = 0; item < items.size(); ++item) {
    std::vector<double> next(steps + 1, INFINITY);
    for (const size_t option : orders[item]) {
      const size_t needed = steps_of(item, option);
      for (size_t used = needed; used <= steps; ++used) {
        if (const double cost = least[used - needed] + items[item][option].cost; cost < next[used]) {
          next[used] = cost;
          picks[item][used] = static_cast<uint16_t>(option);
        }
      }
    }
    least = std::move(next);
  }

  std::vector<size_t> chosen(items.size());
  for (size_t item = items.size(), left = steps; item-- > 0;) {
    chosen[item] = picks[item][left];
    left -= steps_of(item, chosen[item]);
  }
  return chosen;
}

} // namespace armdyno
