#include "quantize/plan/recipe_search.hpp"
#include "util/file.hpp"
#include "util/text.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <random>
#include <set>

namespace armdyno {
namespace {

using Items = std::vector<std::vector<Tradeoff>>;

// By trying everything. Infinite if nothing fits.
double least_cost(std::span<const std::vector<Tradeoff>> items, double max_loss) {
  if (items.empty()) {
    return max_loss >= 0 ? 0 : INFINITY;
  }
  double least = INFINITY;
  for (const Tradeoff& option : items.front()) {
    least = std::min(least, option.cost + least_cost(items.subspan(1), max_loss - option.loss));
  }
  return least;
}

RC_GTEST_PROP(Knapsack, FitsAndIsAsCheapAsAnExhaustiveSearch, ()) {
  const auto number = [](int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most)); };
  Items items(number(0, 6));
  for (auto& options : items) {
    for (int count = number(1, 5); count > 0; --count) {
      options.push_back({1.0 * number(0, 100), 1.0 * number(0, 100)});
    }
  }
  const double max_loss = number(0, 300);
  const auto chosen = cheapest_within(items, max_loss);
  Tradeoff total;
  double least_loss = 0;
  for (size_t item = 0; item < items.size(); ++item) {
    total.cost += items[item].at(chosen[item]).cost;
    total.loss += items[item].at(chosen[item]).loss;
    least_loss += std::ranges::min(items[item], {}, &Tradeoff::loss).loss;
  }
  RC_ASSERT(total.loss <= std::max(max_loss, least_loss));
  RC_ASSERT(total.cost <= least_cost(items, max_loss * 63 / 64));
}

// The time of a billion weights in each type.
using Speeds = std::map<ggml_type, KernelTime>;

const Speeds k_x86_like{{GGML_TYPE_Q4_0, {36e3, 7e3}},
                        {GGML_TYPE_IQ4_NL, {36e3, 7e3}},
                        {GGML_TYPE_Q5_0, {60e3, 14e3}},
                        {GGML_TYPE_Q8_0, {62e3, 12e3}},
                        {GGML_TYPE_F16, {110e3, 20e3}}};

// Eight layers and a tied head, in which attn_v loses the most for its size.
struct MadeUpModel {
  GgufInfo info;
  KlEstimates estimates;

  MadeUpModel() {
    std::mt19937 random(1);
    const auto losses = [&](double q4_0) {
      q4_0 *= std::lognormal_distribution(0.0, 0.4)(random);
      return KlByType{{GGML_TYPE_Q4_0, q4_0},        {GGML_TYPE_IQ4_NL, q4_0 * 0.8},
                      {GGML_TYPE_Q4_K, q4_0 * 0.75}, {GGML_TYPE_Q5_0, q4_0 / 4},
                      {GGML_TYPE_Q5_K, q4_0 / 5},    {GGML_TYPE_Q6_K, q4_0 / 12},
                      {GGML_TYPE_Q8_0, q4_0 / 25},   {GGML_TYPE_F16, 0}};
    };
    const auto add = [&](const std::string& name, int64_t rows, double kl) {
      info.tensors.push_back({name, GGML_TYPE_F16, 1024, rows});
      estimates.multiplied[name] = losses(kl);
    };
    add("token_embd.weight", 32768, 0.05);
    estimates.multiplied["output.weight"] = losses(0.008);
    estimates.looked_up["token_embd.weight"] = losses(0.01);
    for (int layer = 0; layer < 8; ++layer) {
      const std::string prefix = fmt::format("blk.{}.", layer);
      add(prefix + "attn_q.weight", 1024, 0.0004);
      add(prefix + "attn_v.weight", 256, 0.002);
      add(prefix + "ffn_gate.weight", 4096, 0.002);
      add(prefix + "ffn_up.weight", 4096, 0.003);
    }
  }

  RecipeSpace space(const Speeds& speeds, const RecipeGoal& goal = {}) const {
    return {info, estimates, times_at(speeds), goal};
  }

  KernelTimes times_at(const Speeds& speeds) const {
    KernelTimes times;
    for (const GgufTensor& tensor : info.tensors) {
      const double billions = static_cast<double>(tensor.columns * tensor.rows) / 1e9;
      for (const auto& [type, time] : speeds) {
        times[{type, tensor.columns, tensor.rows}] = {time.decode_us * billions, time.prefill_us * billions};
      }
    }
    return times;
  }

  Recipe all_in(ggml_type type) const {
    Recipe recipe;
    for (const GgufTensor& tensor : info.tensors) {
      recipe[tensor.name] = type;
    }
    return recipe;
  }
};

TEST(RecipeSpace, SpendsBitsWhereTheyBuyTheMost) {
  const Plan plan = MadeUpModel().space(k_x86_like).cheapest(0.045);
  EXPECT_THAT(plan.loss, testing::AllOf(testing::Le(0.045), testing::Gt(0.043)));
  EXPECT_EQ(plan.recipe.at("blk.3.attn_v.weight"), GGML_TYPE_Q8_0);
  EXPECT_EQ(plan.recipe.at("blk.3.attn_q.weight"), GGML_TYPE_IQ4_NL);
  EXPECT_EQ(plan.recipe.at("output.weight"), GGML_TYPE_IQ4_NL);
  EXPECT_THAT(plan.recipe.at("token_embd.weight"), testing::AnyOf(GGML_TYPE_Q6_K, GGML_TYPE_Q8_0));
}

TEST(RecipeSpace, KeepsTheHeadTiedToSaveMemoryOrIfItMust) {
  MadeUpModel model;
  EXPECT_FALSE(model.space({}, {0, 0}).cheapest(0.045).recipe.contains("output.weight"));
  model.estimates.multiplied.erase("output.weight");
  model.estimates.looked_up.clear();
  EXPECT_FALSE(model.space(k_x86_like).cheapest(0.045).recipe.contains("output.weight"));
}

TEST(RecipeSpace, EachDeviceIsPricedOnItsBestBuild) {
  const MadeUpModel model;
  const KernelTimes usual = model.times_at(k_x86_like);
  const auto with_q4_0_taking = [&](double share) {
    KernelTimes times = usual;
    for (auto& [kernel, time] : times) {
      time = kernel.type == GGML_TYPE_Q4_0 ? KernelTime{share * time.decode_us, share * time.prefill_us} : time;
    }
    return times;
  };
  const Kernel head{GGML_TYPE_Q4_0, 1024, 32768};
  for (const double share : {0.5, 2.0}) {
    const auto chosen = times_on_best_builds(model.info, model.estimates, {{usual, with_q4_0_taking(share)}}, {}, 1);
    EXPECT_DOUBLE_EQ(chosen.at(head).decode_us, std::min(share, 1.0) * usual.at(head).decode_us);
  }
}

TEST(RecipeSpace, TheHeadTakesNoTimeInPrefill) {
  const Plan plan = MadeUpModel().space(k_x86_like, {256, 0}).cheapest(0.04);
  EXPECT_FALSE(plan.recipe.contains("output.weight"));
  EXPECT_THAT(plan.recipe.at("token_embd.weight"), testing::AnyOf(GGML_TYPE_Q8_0, GGML_TYPE_F16));
}

TEST(RecipeSpace, NoiseInTheTimesKeepsARecipeAndAnotherDeviceDoesNot) {
  const MadeUpModel model;
  const Recipe recipe = model.space(k_x86_like).cheapest(0.045).recipe;
  Speeds speeds = k_x86_like;
  speeds[GGML_TYPE_Q4_0].decode_us *= 0.95;
  speeds[GGML_TYPE_Q8_0].decode_us *= 1.1;
  EXPECT_TRUE(is_still_cheapest(model.space(speeds), recipe));
  speeds[GGML_TYPE_IQ4_NL].prefill_us *= 3;
  EXPECT_FALSE(is_still_cheapest(model.space(speeds), recipe));
}

// Each phone's times for Qwen3-1.7B, taking each file as all of one type.
std::map<std::string, Speeds> phone_speeds(const std::string& csv) {
  const std::map<std::string_view, ggml_type> types{{"q4_0", GGML_TYPE_Q4_0},
                                                    {"q4_k_m", GGML_TYPE_Q4_K},
                                                    {"q5_k_m", GGML_TYPE_Q5_K},
                                                    {"q6_k", GGML_TYPE_Q6_K},
                                                    {"q8_0", GGML_TYPE_Q8_0}};
  std::map<std::string, Speeds> phones;
  for (const auto line : lines(csv)) {
    if (const auto cells = split(line, ',');
        cells.size() == 12 && cells[2] == "qwen3-1.7b" && types.contains(cells[3])) {
      phones[std::string(cells[0])][types.at(cells[3])] = {1e6 / 1.7 / *parse_number<double>(cells[11]),
                                                           1e6 / 1.7 / *parse_number<double>(cells[10])};
    }
  }
  return phones;
}

TEST(RecipeSpace, OnRealPhonesMixesTheFastTypesAndBeatsEverySingleType) {
  const fs::path runs = "../shared/data/pocketpal-cpu-runs.csv";
  if (!fs::exists(runs)) {
    GTEST_SKIP() << runs << " is not here";
  }
  const MadeUpModel model;
  const auto phones = phone_speeds(read_file(runs));
  ASSERT_EQ(phones.size(), 3U);
  for (const auto& [phone, speeds] : phones) {
    const RecipeSpace space = model.space(speeds);
    const Plan plan = space.cheapest(0.045);
    for (const auto& [type, time] : speeds) {
      const Plan single = *space.evaluate(model.all_in(type));
      EXPECT_TRUE(single.loss > 0.045 || plan.cost < 0.95 * single.cost) << phone << " " << type_label(type);
    }
    // On these phones Q5_K and Q6_K are slower than Q8_0, for all that they are smaller.
    for (const auto& [name, type] : plan.recipe) {
      EXPECT_TRUE(!layer_of(name) || (type != GGML_TYPE_Q5_K && type != GGML_TYPE_Q6_K)) << phone << " " << name;
    }
  }
}

struct Outcome {
  double used;
  double cost_over_best;
  size_t checks;
};

// In a world where a file's KL is `truth` of its predicted loss.
Outcome search_with(const std::function<double(double)>& truth, double best_loss) {
  const RecipeSpace space = MadeUpModel().space(k_x86_like);
  std::set<Recipe> checked;
  const Plan plan = search_plans(space, 0.05, [&](const Plan& tried) {
    EXPECT_TRUE(checked.insert(tried.recipe).second);
    return truth(tried.loss) / 0.05;
  });
  EXPECT_TRUE(checked.contains(plan.recipe));
  return {truth(plan.loss) / 0.05, plan.cost / space.cheapest(best_loss).cost, checked.size()};
}

TEST(RecipeSearch, RepairsAMissAndSpendsSlackInOneMoreFile) {
  for (const double factor : {0.3, 0.7, 1.0, 1.2, 1.5, 4.0}) {
    const Outcome outcome = search_with([&](double loss) { return factor * loss; }, 0.05 / factor);
    EXPECT_LE(outcome.used, 1) << factor;
    EXPECT_LE(outcome.cost_over_best, 1.04) << factor;
    EXPECT_LE(outcome.checks, factor == 1.5 ? 1U : 2U) << factor;
  }
}

TEST(RecipeSearch, CopesWithLossThatItCannotPredict) {
  const Outcome offset = search_with([](double loss) { return 0.02 + loss; }, 0.03);
  EXPECT_LE(offset.used, 1);
  EXPECT_LE(offset.cost_over_best, 1.1);
  EXPECT_LE(offset.checks, 4U);

  EXPECT_EQ(search_with([](double loss) { return loss > 0 ? 0.06 : 0; }, 0).used, 0);
  EXPECT_DOUBLE_EQ(search_with([](double loss) { return 0.1 + loss; }, 0).used, 2);
}

TEST(RecipeSearch, AFileThatIsNotFiniteIsAMissLikeAnyOther) {
  const Outcome outcome = search_with([](double loss) { return loss > 0.03 ? INFINITY : loss; }, 0.03);
  EXPECT_LE(outcome.used, 0.6);
  EXPECT_GT(outcome.used, 0.3);
}

} // namespace
} // namespace armdyno
