#include "results/budget.hpp"

#include <gtest/gtest.h>

namespace armdyno {
namespace {

Quality quality_of(double prose, double code) {
  return {.kl = prose, .kl_by_text = {{"prose", prose}, {"code", code}}, .kl_error_by_text = {{"prose", 0.002}}};
}

TEST(Budget, HoldsKlWithItsErrorAndWhatTheDeviceAdds) {
  EXPECT_TRUE(Budget().check({quality_of(0.047, 1)}).empty());
  EXPECT_EQ(Budget().check({quality_of(0.049, 1)}).at(0).text, "prose");
  EXPECT_NEAR(Budget().check({quality_of(0.04, 1), 0.06}).at(0).value, 0.062, 1e-12);
}

TEST(Budget, HoldsOtherTextToTheYardstickScaledToTheBudget) {
  const Budget budget{.yardstick = quality_of(0.1, 0.2)};
  EXPECT_NEAR(budget.used({quality_of(0.01, 0.09)}), 0.9, 1e-12);
  EXPECT_EQ(budget.check({quality_of(0.01, 0.11)}).at(0).limit, Limit::other_text);
}

TEST(Budget, AYardstickThatFailsOnTheUsersRequestsTightensNothing) {
  Quality stock = quality_of(0.1, 0.2);
  stock.kl = stock.kl_by_text["user"] = 0.8;
  EXPECT_NEAR((Budget{.yardstick = stock}.used({quality_of(0.01, 0.09)})), 0.9, 1e-12);
}

TEST(Budget, FreshProseDecidesNothing) {
  Quality stock = quality_of(0.1, 0.2);
  stock.kl_by_text[k_fresh_text] = 0.1;
  Quality ours = quality_of(0.01, 0.01);
  ours.kl_by_text[k_fresh_text] = 9;
  EXPECT_TRUE((Budget{.yardstick = stock}.check({ours})).empty());
}

TEST(Budget, LeavesAMarginOfMemory) {
  const Budget budget{.max_memory_bytes = 1000};
  EXPECT_TRUE(budget.check({.peak_memory_bytes = 980}).empty());
  EXPECT_EQ(budget.check({.peak_memory_bytes = 995}).at(0).limit, Limit::memory);
}

TEST(Budget, OnlyAClearLossOfToolCallsIsAMiss) {
  const auto misses = [](int lost, int calls) {
    return Budget().check({.agreement = {{.tool_calls = calls, .lost_tool_calls = lost}}}).size();
  };
  EXPECT_EQ(misses(0, 0), 0U);
  EXPECT_EQ(misses(3, 25), 0U);
  EXPECT_EQ(misses(4, 25), 1U);
  EXPECT_EQ(misses(2, 2), 1U);
}

} // namespace
} // namespace armdyno
