#pragma once

#include <cstddef>
#include <vector>

namespace armdyno {

struct Tradeoff {
  double cost = 0;
  double loss = 0;
};

// The multiple-choice knapsack: the index of one option of each item, so that the costs add up to the least while
// the losses add up to at most `max_loss`. If nothing fits, each item's least loss. Every item has an option.
// Losses are rounded up to 1/64 of an average item's part of the budget, so up to 1/64 of it may go unspent.
std::vector<size_t> cheapest_within(const std::vector<std::vector<Tradeoff>>& items, double max_loss);

} // namespace armdyno
