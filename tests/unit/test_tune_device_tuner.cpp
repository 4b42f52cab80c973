#include "measure/journal.hpp"
#include "measure/placement.hpp"
#include "support/simulated_phone.hpp"
#include "tune/device_tuner.hpp"
#include "util/error.hpp"

#include <gmock/gmock.h>

#include <algorithm>

namespace armdyno {
namespace {

using testing::SimulatedPhone;

const std::vector<testing::SimulatedFile> k_files{{"F16", 1'000'000'000, 0, 40, 10},
                                                  {"Q8_0", 530'000'000, 0.004, 150, 20},
                                                  {"Q4_K_M", 400'000'000, 0.04, 130, 33},
                                                  {"Q4_0", 340'000'000, 0.12, 220, 45}};

struct Tuned {
  std::optional<DeviceTuner::Result> result;
  std::vector<Trial> trials;
  Seconds used;
};

Tuned tune_on(Rig& rig, const SimulatedPhone& phone, const Aim& aim) {
  Lab lab(rig, phone.facts, phone.subjects, {}, 1);
  DeviceTuner tuner(lab, aim);
  tuner.survey();
  auto result = tuner.finish(std::nullopt);
  return {result, lab.trials(), lab.used()};
}

Tuned tune_phone(uint32_t seed, const Aim& aim, const std::vector<testing::SimulatedFile>& files = k_files) {
  SimulatedPhone phone(seed, files);
  return tune_on(phone, phone, aim);
}

TEST(DeviceTuner, ComesCloseToTheTrueBestWithinTheBudget) {
  for (uint32_t seed = 1; seed <= 6; ++seed) {
    SimulatedPhone phone(seed, k_files);
    phone.noise = 0.03;
    const Tuned tuned = tune_on(phone, phone, {});
    EXPECT_LT(phone.sustained_turn_s(tuned.result->winner), 1.05 * phone.sustained_turn_s(phone.true_best(0.05)))
        << seed;
    EXPECT_LT(tuned.used, Aim().budget * 1.05) << seed;
  }
}

TEST(DeviceTuner, TheQualityBudgetDecidesWhichFilesMayWin) {
  EXPECT_EQ(tune_phone(1, {.max_kl = 0.2}).result->winner.model, "Q4_0");
  EXPECT_EQ(tune_phone(1, {.max_kl = 0.01}).result->winner.model, "Q8_0");
  EXPECT_EQ(tune_phone(1, {.max_kl = 0.001}).result->winner.model, "F16");
}

TEST(DeviceTuner, TheQualityBudgetAppliesToTheDevicesOwnKernels) {
  for (uint32_t seed = 1; seed <= 8; ++seed) {
    EXPECT_THAT(tune_phone(seed, {.max_kl = 0.01, .quick = true}).result->winner.build,
                ::testing::Not(::testing::HasSubstr("kleidiai")));
  }
}

TEST(DeviceTuner, FindsLeanerSettingsWhenMemoryIsShort) {
  const Candidate winner = tune_phone(2, {.max_memory_bytes = 470'000'000}).result->winner;
  EXPECT_EQ(winner.model, "Q4_K_M");
  EXPECT_EQ(winner.settings.kv_type, "q8_0");
  EXPECT_FALSE(winner.settings.mmap && winner.settings.repack);
  EXPECT_FALSE(tune_phone(2, {.max_memory_bytes = 300'000'000}).result);
}

TEST(DeviceTuner, EachGoalPicksItsOwnFile) {
  const std::vector<testing::SimulatedFile> files{{"fast prefill", 900'000'000, 0, 400, 15},
                                                  {"fast decode", 800'000'000, 0, 100, 60},
                                                  {"small", 100'000'000, 0, 30, 5}};
  EXPECT_EQ(tune_phone(3, {.goal = "prefill"}, files).result->winner.model, "fast prefill");
  EXPECT_EQ(tune_phone(3, {.goal = "decode"}, files).result->winner.model, "fast decode");
  EXPECT_EQ(tune_phone(3, {.goal = "memory"}, files).result->winner.model, "small");
}

TEST(DeviceTuner, AmongTiesPrefersHigherQuality) {
  SimulatedPhone phone(4, {{"a", 400'000'000, 0.04, 150.5, 30.1}, {"b", 400'000'000, 0.01, 150, 30}});
  phone.noise = 0.002;
  EXPECT_EQ(tune_on(phone, phone, {}).result->winner.model, "b");
}

TEST(DeviceTuner, TriesOnlyWhatLlamaRnAccepts) {
  for (const Trial& trial : tune_phone(5, {.runtime = "llama.rn"}).trials) {
    EXPECT_EQ(trial.settings.threads, trial.settings.batch_threads);
    EXPECT_TRUE(trial.settings.cpus.empty() && trial.settings.batch_cpus.empty());
    EXPECT_THAT(trial.build, ::testing::Not(::testing::HasSubstr("kleidiai")));
  }
}

TEST(DeviceTuner, ReportsFreshSamplesAndEachFactorApart) {
  SimulatedPhone phone(6, k_files);
  phone.noise = 0.02;
  const Tuned tuned = tune_on(phone, phone, {.max_kl = 0.2});
  const Trial& winner = *std::ranges::find_if(tuned.trials, [&](const Trial& trial) {
    return Candidate{trial.model, trial.build, trial.settings} == tuned.result->winner;
  });
  EXPECT_EQ(winner.decode_tok_s, mean_speed(in_phase(winner.samples, "final"), Part::decode, {})->value());
  EXPECT_TRUE(winner.sustained_decode_tok_s);

  const auto share = [&](const char* factor) {
    const auto found = std::ranges::find(tuned.result->proof.shares, factor, &Share::factor);
    return found == tuned.result->proof.shares.end() ? Share() : *found;
  };
  EXPECT_GT(share("instruction set and repack").prefill.value, 2);
  EXPECT_NEAR(share("KleidiAI").prefill.value, 1, 0.3);
  EXPECT_THAT(share("KleidiAI").to, ::testing::HasSubstr("kleidiai"));
  EXPECT_NEAR(share("quantization, against Q4_K_M").decode.value, 45.0 / 33, 0.15);
}

// Counts what reaches the phone, and loses the connection after so many readings.
struct Cable : Rig {
  Cable(Rig& phone, int lasts) : rig(phone), left(lasts) {}
  Rig& use() {
    if (left-- == 0) {
      throw SystemError("unplugged", "");
    }
    return rig;
  }
  Reading time(const Candidate& candidate, const Probe& probe) override { return use().time(candidate, probe); }
  Reading score(const Candidate& candidate, int tokens) override { return use().score(candidate, tokens); }
  Reading cool_down(Seconds limit) override { return use().cool_down(limit); }

  Rig& rig;
  int left;
};

TEST(DeviceTuner, AnInterruptedSearchResumesWithoutRepeatingASample) {
  const Tuned unbroken = tune_phone(7, {.quick = true});
  const TemporaryDirectory folder;
  const auto path = folder.path() / "journal";
  SimulatedPhone phone(7, k_files);
  {
    Cable cable(phone, 40);
    JournalRig journal(cable, path);
    EXPECT_THROW(tune_on(journal, phone, {.quick = true}), SystemError);
  }
  write_file(path, read_file(path) + R"({"question":{"ti)");
  JournalRig journal(phone, path);
  EXPECT_EQ(journal.saved_readings(), 40U);
  const Tuned resumed = tune_on(journal, phone, {.quick = true});
  EXPECT_EQ(resumed.result->winner, unbroken.result->winner);
  EXPECT_EQ(resumed.used, unbroken.used);

  Cable none(phone, 0);
  JournalRig complete(none, path);
  EXPECT_EQ(tune_on(complete, phone, {.quick = true}).used, unbroken.used);
}

TEST(CommonFile, MustQualifyEverywhereAndCountsEachDeviceAlike) {
  EXPECT_EQ(common_file({{{"a", 100}, {"b", 90}, {"c", 500}}, {{"a", 1}, {"b", 2}}}), "b");
  EXPECT_EQ(common_file({{{"a", 1}}, {{"b", 1}}}), std::nullopt);
}

} // namespace
} // namespace armdyno
