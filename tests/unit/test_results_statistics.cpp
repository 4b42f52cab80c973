#include "results/estimates.hpp"
#include "results/statistics.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace armdyno {
namespace {

std::vector<double> noisy(double value, double spread, size_t count, std::mt19937& random) {
  std::vector<double> values(count);
  std::ranges::generate(values, [&] { return value * std::lognormal_distribution(0.0, spread)(random); });
  return values;
}

TEST(Statistics, OneSampleHasNoIntervalAndNoVerdict) {
  EXPECT_DOUBLE_EQ(log_mean({5}).value(), 5);
  EXPECT_FALSE(log_mean({5}).interval());
  EXPECT_EQ(judge(log_mean({5})).verdict, Verdict::tie);
  EXPECT_FALSE(is_settled(log_mean({5})));
}

TEST(Statistics, MatchesTheTextbookInterval) {
  // Logarithms 1, 2 and 3: mean 2, standard error 1/sqrt(3), and t = 4.303 for two degrees of freedom.
  const auto interval = log_mean({std::exp(1), std::exp(2), std::exp(3)}).interval().value();
  EXPECT_NEAR(std::log(interval.low), 2 - 4.303 / std::sqrt(3), 1e-3);
  EXPECT_NEAR(std::log(interval.high), 2 + 4.303 / std::sqrt(3), 1e-3);
}

TEST(Statistics, WithoutSpreadOnlyATrivialDifferenceIsATie) {
  EXPECT_EQ(judge(log_mean({1.02, 1.02, 1.02})).verdict, Verdict::tie);
  EXPECT_EQ(judge(log_mean({1.1, 1.1, 1.1})).verdict, Verdict::faster);
  EXPECT_EQ(judge(log_mean({0.9, 0.9, 0.9})).verdict, Verdict::slower);
  EXPECT_EQ(log_quotient(log_mean({2, 2}), log_mean({1, 1})).freedom, 2);
}

TEST(Statistics, AHugeDifferenceIsNoTieHoweverNoisy) {
  EXPECT_EQ(judge(log_mean({12, 23, 44})).verdict, Verdict::faster);
}

TEST(Statistics, AnOutlierDoesNotMoveTheEstimate) {
  EXPECT_NEAR(log_mean({30, 31, 29, 30, 30, 31, 29, 0.3}).value(), 30, 0.3);
}

TEST(Statistics, IntervalsCoverTheTruthAsOftenAsTheySay) {
  std::mt19937 random(1);
  for (const size_t count : {3, 7, 10, 40}) {
    int covered = 0;
    for (int attempt = 0; attempt < 1000; ++attempt) {
      const auto interval = log_mean(noisy(20, 0.1, count, random)).interval().value();
      covered += interval.low < 20 && 20 < interval.high ? 1 : 0;
    }
    EXPECT_NEAR(covered, 950, 25) << count;
  }
}

TEST(Statistics, SamplingUntilSettledKeepsTiesAndFindsTenPercent) {
  std::mt19937 random(2);
  const auto count_verdicts = [&](double truth, Verdict wanted) {
    int found = 0;
    for (int attempt = 0; attempt < 200; ++attempt) {
      auto ratios = noisy(truth, 0.07, 5, random);
      while (!is_settled(log_mean(ratios)) && ratios.size() < 200) {
        ratios.push_back(noisy(truth, 0.07, 1, random)[0]);
      }
      found += judge(log_mean(ratios)).verdict == wanted ? 1 : 0;
    }
    return found;
  };
  EXPECT_GE(count_verdicts(1, Verdict::tie), 194);
  EXPECT_GE(count_verdicts(1.1, Verdict::faster), 194);
}

RC_GTEST_PROP(Statistics, SwappingTheSidesInvertsTheRatio, ()) {
  const auto hundredths = *rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(1, 1000)));
  std::vector<double> ratios, inverses;
  for (const int each : hundredths) {
    ratios.push_back(each / 100.0);
    inverses.push_back(100.0 / each);
  }
  RC_ASSERT(std::abs(log_mean(ratios).mean + log_mean(inverses).mean) < 1e-9);
  RC_ASSERT(std::abs(log_mean(ratios).error - log_mean(inverses).error) < 1e-9);
}

TEST(Estimates, PairingCancelsAPhoneThatHalvesItsSpeed) {
  std::vector<Sample> a, b;
  for (int block = 0; block < 6; ++block) {
    const double clock = 1 - block / 10.0;
    a.push_back({.block = block, .prefill_tok_s = 110 * clock, .decode_tok_s = 22 * clock});
    b.push_back({.block = block, .prefill_tok_s = 100 * clock, .decode_tok_s = 20 * clock});
  }
  const Ratio ratio = judge(paired_speed_ratio(a, b, Part::turn, {}).value());
  EXPECT_NEAR(ratio.value, 1.1, 1e-9);
  EXPECT_EQ(ratio.verdict, Verdict::faster);
}

TEST(Estimates, ATrialReportsItsFinalSamplesAndTheEndOfItsLastSustainedRun) {
  Trial trial;
  const auto add = [&](Phase phase, int block, double decode, Flaw discarded = Flaw::none) {
    trial.samples.push_back({.phase = phase,
                             .block = block,
                             .at_s = 10.0 * block,
                             .prefill_tok_s = 256,
                             .decode_tok_s = decode,
                             .discarded = discarded});
  };
  add(Phase::search, 1, 99);
  add(Phase::sustained, 2, 5);
  add(Phase::sustained, 10, 30);
  add(Phase::sustained, 11, 16);
  add(Phase::final, 12, 32);
  add(Phase::final, 13, 1, Flaw::paging);
  summarize(trial, {});
  EXPECT_NEAR(*trial.decode_tok_s, 32, 1e-9);
  EXPECT_NEAR(*trial.turn_s, 1 + 4, 1e-9);
  EXPECT_NEAR(*trial.first_token_ms, 1000, 1e-9);
  EXPECT_NEAR(*trial.sustained_decode_tok_s, 16, 1e-9);
  EXPECT_EQ(trial.sustained_s, 10);
}

TEST(Estimates, TheColdRequestIsReportedApartFromTheLaterOnes) {
  Trial trial{.samples = {{.phase = Phase::search, .first_token_ms = 1, .request = 1, .request_ms = 2}}};
  for (int request = 0; request <= 11; ++request) {
    const double first_token_ms = request == 0 ? 5000 : 100 * request;
    trial.samples.push_back({.phase = Phase::final,
                             .first_token_ms = first_token_ms,
                             .request = request,
                             .request_ms = first_token_ms + 50});
  }
  summarize(trial, {});
  EXPECT_EQ(trial.cold_first_token_ms, 5000);
  EXPECT_EQ(trial.first_token_ms, 600);
  EXPECT_EQ(trial.request_ms, 650);
  EXPECT_EQ(trial.slow_request_ms, 1050);
}

TEST(Estimates, ATrialThatOnlyRanSustainedStillHasSpeeds) {
  Trial trial{.samples = {{.phase = Phase::sustained, .prefill_tok_s = 200, .decode_tok_s = 20}}};
  summarize(trial, {});
  EXPECT_NEAR(trial.decode_tok_s.value_or(0), 20, 1e-9);
}

} // namespace
} // namespace armdyno
