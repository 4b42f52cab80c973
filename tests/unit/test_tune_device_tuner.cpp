#include "measure/journal.hpp"
#include "measure/placement.hpp"
#include "support/simulated_phone.hpp"
#include "tune/device_tuner.hpp"
#include "tune/search/speed_model.hpp"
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
  tuner.time_stand_in();
  tuner.survey();
  auto result = tuner.finish(std::nullopt);
  return {result, tuner.trials(), lab.used()};
}

Tuned tune_phone(uint32_t seed, const Aim& aim, const std::vector<testing::SimulatedFile>& files = k_files) {
  SimulatedPhone phone(seed, files);
  return tune_on(phone, phone, aim);
}

TEST(DeviceTuner, ComesCloseToTheTrueBestWithinTheBudget) {
  std::vector<double> excesses;
  for (uint32_t seed = 1; seed <= 12; ++seed) {
    SimulatedPhone phone(seed, k_files);
    const Tuned tuned = tune_on(phone, phone, {});
    excesses.push_back(phone.sustained_turn_s(tuned.result->winner) / phone.sustained_turn_s(phone.true_best(0.05)));
    EXPECT_LT(tuned.used, Aim().budget * 1.05) << seed;
  }
  EXPECT_LT(quantile(excesses, 0.5), 1.03);
  EXPECT_LT(quantile(excesses, 1), 1.15);
}

TEST(DeviceTuner, TheQualityBudgetDecidesWhichFilesMayWin) {
  EXPECT_EQ(tune_phone(1, {.limits = {.max_kl = 0.2}}).result->winner.model, "Q4_0");
  EXPECT_EQ(tune_phone(1, {.limits = {.max_kl = 0.01}}).result->winner.model, "Q8_0");
  EXPECT_EQ(tune_phone(1, {.limits = {.max_kl = 0.001}}).result->winner.model, "F16");
}

TEST(DeviceTuner, TheQualityBudgetAppliesToTheDevicesOwnKernels) {
  for (uint32_t seed = 1; seed <= 8; ++seed) {
    EXPECT_THAT(tune_phone(seed, {.limits = {.max_kl = 0.01}, .quick = true}).result->winner.build,
                ::testing::Not(::testing::HasSubstr("kleidiai")));
  }
}

TEST(DeviceTuner, FindsLeanerSettingsWhenMemoryIsShort) {
  const Candidate winner = tune_phone(2, {.limits = {.max_memory_bytes = 470'000'000}}).result->winner;
  EXPECT_EQ(winner.model, "Q4_K_M");
  EXPECT_EQ(winner.settings.kv_type, KvType::q8_0);
  EXPECT_FALSE(winner.settings.mmap && winner.settings.repack);
  EXPECT_FALSE(tune_phone(2, {.limits = {.max_memory_bytes = 300'000'000}}).result);
}

TEST(DeviceTuner, EachGoalPicksItsOwnFile) {
  const std::vector<testing::SimulatedFile> files{{"fast prefill", 900'000'000, 0, 400, 15},
                                                  {"fast decode", 800'000'000, 0, 100, 60},
                                                  {"small", 100'000'000, 0, 30, 5}};
  EXPECT_EQ(tune_phone(3, {.goal = Goal::prefill}, files).result->winner.model, "fast prefill");
  EXPECT_EQ(tune_phone(3, {.goal = Goal::decode}, files).result->winner.model, "fast decode");
  EXPECT_EQ(tune_phone(3, {.goal = Goal::memory}, files).result->winner.model, "small");
}

TEST(DeviceTuner, AmongTiesPrefersHigherQuality) {
  // Noise decides some races, so the preference shows in the count.
  int higher_quality = 0;
  for (uint32_t seed = 1; seed <= 120; ++seed) {
    SimulatedPhone phone(seed, {{"a", 400'000'000, 0.04, 150, 30}, {"b", 400'000'000, 0.01, 150, 30}});
    phone.drop_file_interactions();
    const auto tuned = tune_on(phone, phone, {});
    higher_quality += tuned.result->winner.model == "b" ? 1 : 0;
  }
  EXPECT_GE(higher_quality, 69);
}

TEST(DeviceTuner, TriesOnlyWhatLlamaRnAccepts) {
  for (const Trial& trial : tune_phone(5, {.runtime = Runtime::llama_rn}).trials) {
    EXPECT_EQ(trial.settings.threads, trial.settings.batch_threads);
    EXPECT_TRUE(trial.settings.cpus.empty() && trial.settings.batch_cpus.empty());
    EXPECT_THAT(trial.build, ::testing::Not(::testing::HasSubstr("kleidiai")));
  }
}

TEST(DeviceTuner, ReportsFreshSamplesAndEachFactorApart) {
  SimulatedPhone phone(6, k_files);
  phone.drop_file_interactions();
  phone.noise = 0.05;
  const Tuned tuned = tune_on(phone, phone, {.limits = {.max_kl = 0.2}});
  const Trial& winner = *std::ranges::find_if(tuned.trials, [&](const Trial& trial) {
    return Candidate{trial.model, trial.build, trial.settings} == tuned.result->winner;
  });
  EXPECT_EQ(winner.decode_tok_s, mean_speed(in_phase(winner.samples, Phase::final), Part::decode, {})->value());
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

TEST(DeviceTuner, ARunnerKilledForMemoryGetsLeanerSettings) {
  SimulatedPhone phone(2, k_files);
  phone.killed_above_bytes = 470'000'000;
  const Candidate winner = tune_on(phone, phone, {}).result.value().winner;
  EXPECT_EQ(winner.model, "Q4_K_M");
  EXPECT_EQ(winner.settings.kv_type, KvType::q8_0);
}

TEST(DeviceTuner, AFileThatIsNotFiniteIsOneFailedTrial) {
  SimulatedPhone phone(1, k_files);
  phone.subjects.at("Q4_K_M").file.failure = not_finite_failure();
  auto [result, trials, used] = tune_on(phone, phone, {.quick = true});
  EXPECT_EQ(result->winner.model, "Q8_0");
  std::erase_if(trials, [](auto& each) { return each.model != "Q4_K_M"; });
  ASSERT_FALSE(trials.empty());
  for (const Trial& trial : trials) {
    EXPECT_THAT(trial.status(), ::testing::HasSubstr("not finite"));
    EXPECT_TRUE(trial.samples.empty());
  }
}

TEST(DeviceTuner, AFileThatLosesToolCallsIsOutWhateverItsKl) {
  SimulatedPhone phone(1, k_files);
  phone.subjects.at("Q4_K_M").file.agreement = {
      .requests = 30, .tool_calls = 26, .same_tool_calls = 11, .lost_tool_calls = 15};
  const Tuned tuned = tune_on(phone, phone, {.quick = true});
  EXPECT_EQ(tuned.result->winner.model, "Q8_0");
  EXPECT_EQ(std::ranges::find(tuned.trials, "Q4_K_M", &Trial::model)->misses.at(0).limit, Limit::tool_calls);
}

Settings tuned_for_requests(uint32_t seed, double draft_gain, Runtime runtime = Runtime::server) {
  SimulatedPhone phone(seed, k_files);
  phone.draft_gain = draft_gain;
  const Aim aim{.runtime = runtime, .budget = Seconds(2400), .requests = 24, .judging_requests = 16};
  const Tuned tuned = tune_on(phone, phone, aim);
  EXPECT_LT(tuned.used, aim.budget * 1.05);
  return tuned.result->winner.settings;
}

TEST(DeviceTuner, FindsSpeculationThatPaysOnlyWithoutFlashAttention) {
  int found = 0;
  for (uint32_t seed = 1; seed <= 10; ++seed) {
    const Settings settings = tuned_for_requests(seed, 1.8);
    found += settings.speculation.kind != Drafter::none && !settings.flash_attention ? 1 : 0;
  }
  EXPECT_GE(found, 8);
}

TEST(DeviceTuner, TriesSpeculationHoweverSmallTheBudget) {
  SimulatedPhone phone(1, k_files);
  phone.draft_gain = 4;
  phone.noise = 0.05;
  const Tuned tuned = tune_on(phone, phone, {.budget = Seconds(30), .requests = 24, .judging_requests = 16});
  EXPECT_NE(tuned.result->winner.settings.speculation.kind, Drafter::none);
}

TEST(DeviceTuner, LeavesSpeculationOffWhereItLosesOrTheRuntimeLacksIt) {
  for (uint32_t seed = 1; seed <= 10; ++seed) {
    EXPECT_EQ(tuned_for_requests(seed, 0.9).speculation.kind, Drafter::none) << seed;
  }
  EXPECT_EQ(tuned_for_requests(1, 3, Runtime::llama_rn).speculation.kind, Drafter::none);
}

// Its requests take set times, free of noise.
struct PhoneWithSetWaits : SimulatedPhone {
  using WaitMs = std::function<double(const Candidate&, int request)>;

  explicit PhoneWithSetWaits(WaitMs wait) : SimulatedPhone(1, k_files), wait_ms(std::move(wait)) {}
  Reading replay(const Candidate& candidate, const Stretch& stretch) override {
    Reading reading = SimulatedPhone::replay(candidate, stretch);
    for (Sample& sample : reading.requests) {
      sample.request_ms = wait_ms(candidate, stretch.first + *sample.request);
    }
    return reading;
  }

  WaitMs wait_ms;
};

TEST(DeviceTuner, ProvesSpeculationOnMoreRequestsIfAFewLeaveALargeGainInDoubt) {
  PhoneWithSetWaits phone([](const Candidate& candidate, int request) {
    return candidate.settings.speculation.kind == Drafter::none ? 1000 : std::array{700, 800, 900}.at(request % 3);
  });
  const Tuned tuned = tune_on(phone, phone, {.budget = Seconds(30), .requests = 24, .judging_requests = 16});
  EXPECT_NE(tuned.result->winner.settings.speculation.kind, Drafter::none);
}

TEST(DeviceTuner, RacesAFileThatAFewRequestsShowToBeFaster) {
  PhoneWithSetWaits phone([](const Candidate& candidate, int request) {
    return candidate.model == "Q8_0" ? std::array{820, 870, 920}.at(request % 3) : 1000;
  });
  const Tuned tuned = tune_on(phone, phone, {.budget = Seconds(200), .requests = 24, .judging_requests = 3});
  EXPECT_EQ(tuned.result->winner.model, "Q8_0");
  EXPECT_THAT(tuned.result->rule, ::testing::HasSubstr("contradicted"));
}

TEST(DeviceTuner, FallsBackOnThePlainBuildIfEveryOtherFailsLate) {
  struct WrongKernels : SimulatedPhone {
    using SimulatedPhone::SimulatedPhone;
    Reading score(const Candidate& candidate, int tokens) override {
      return candidate.build == "arm64-plain" ? SimulatedPhone::score(candidate, tokens)
                                              : Reading{.failure = Failure{FailureKind::not_finite, ""}};
    }
  } phone(1, k_files);
  EXPECT_EQ(tune_on(phone, phone, {}).result.value().winner.build, "arm64-plain");
}

TEST(DeviceTuner, TakesFlashAttentionBackWhenSpeculationFailsItsProof) {
  struct FlattersDrafts : SimulatedPhone {
    using SimulatedPhone::SimulatedPhone;
    Reading replay(const Candidate& candidate, const Stretch& stretch) override {
      draft_gain = stretch.first == 0 ? 4 : 0.5;
      return SimulatedPhone::replay(candidate, stretch);
    }
  };
  int with_flash_attention = 0;
  for (uint32_t seed = 1; seed <= 10; ++seed) {
    FlattersDrafts phone(seed, k_files);
    const Aim aim{.quick = true, .requests = 24, .judging_requests = 16};
    const Settings settings = tune_on(phone, phone, aim).result->winner.settings;
    EXPECT_EQ(settings.speculation.kind, Drafter::none) << seed;
    with_flash_attention += settings.flash_attention ? 1 : 0;
  }
  EXPECT_EQ(with_flash_attention, 10);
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
  Reading replay(const Candidate& candidate, const Stretch& part) override { return use().replay(candidate, part); }
  Reading score(const Candidate& candidate, int tokens) override { return use().score(candidate, tokens); }
  Reading cool_down(Seconds limit) override { return use().cool_down(limit); }

  Rig& rig;
  int left;
};

struct HangsOnManyThreads : Cable {
  explicit HangsOnManyThreads(Rig& phone) : Cable(phone, -1) {}
  Reading time(const Candidate& candidate, const Probe& probe) override {
    const bool hangs = std::max(candidate.settings.threads, candidate.settings.batch_threads) > 5;
    return hangs ? Reading{.spent_s = 1, .failure = Failure{FailureKind::hung}} : Cable::time(candidate, probe);
  }
};

TEST(DeviceTuner, APlacementThatHangsDoesNotRuleItsFileOut) {
  for (uint32_t seed = 1; seed <= 6; ++seed) {
    SimulatedPhone phone(seed, k_files);
    HangsOnManyThreads hanging(phone);
    const Aim aim{.limits = {.max_kl = 0.2}, .quick = seed % 2 == 0};
    EXPECT_EQ(tune_on(hanging, phone, aim).result.value().winner.model, "Q4_0") << seed;
  }
}

// Once the search is over, another program takes a core from whatever runs more than two threads.
struct LateLoad : Cable {
  explicit LateLoad(Rig& phone) : Cable(phone, -1) {}
  Reading time(const Candidate& candidate, const Probe& probe) override {
    Reading reading = Cable::time(candidate, probe);
    const bool is_proof = probe.generate_tokens == Workload().generate_tokens;
    has_come |= is_proof;
    if (has_come && candidate.settings.threads > 2 && reading.sample.decode_tok_s) {
      *reading.sample.decode_tok_s /= ++disturbed % 3 == 0 ? 1 : 20;
    }
    return reading;
  }

  bool has_come = false;
  int disturbed = 0;
};

TEST(DeviceTuner, RacesAgainWhenTheProofContradictsTheSearch) {
  int explained = 0;
  for (uint32_t seed = 1; seed <= 30; ++seed) {
    SimulatedPhone phone(seed, k_files);
    LateLoad loaded(phone);
    const auto [winner, proof, rule] = tune_on(loaded, phone, {}).result.value();
    EXPECT_LE(winner.settings.threads, 2) << seed;
    explained += rule.contains("contradicted") ? 1 : 0;
  }
  EXPECT_GE(explained, 15); // the others had picked two threads anyway
  EXPECT_THAT(tune_phone(1, {}).result->rule, ::testing::Not(::testing::HasSubstr("contradicted")));
}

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

TEST(DeviceTuner, ASearchOnAStandInIsTakenUpOnceTheOtherFilesAreMadeAndScored) {
  for (uint32_t seed = 1; seed <= 4; ++seed) {
    const TemporaryDirectory folder;
    const auto path = folder.path() / "journal";
    const Aim aim{.stand_in = "Q4_0"};
    SimulatedPhone phone(seed, k_files);
    Subjects early{{"Q4_0", phone.subjects.at("Q4_0")}};
    early.at("Q4_0").file.quality.reset();
    Seconds head_start;
    {
      JournalRig journal(phone, path);
      Lab lab(journal, phone.facts, early, {}, 1);
      DeviceTuner(lab, aim).time_stand_in();
      head_start = lab.used();
    }
    EXPECT_GT(head_start, aim.budget / 10);

    Cable unplugged(phone, 0);
    JournalRig saved(unplugged, path);
    Lab replayed(saved, phone.facts, phone.subjects, {}, 1);
    DeviceTuner(replayed, aim).time_stand_in();
    EXPECT_EQ(replayed.used(), head_start);

    JournalRig journal(phone, path);
    const Tuned tuned = tune_on(journal, phone, aim);
    EXPECT_NE(tuned.result->winner.model, "Q4_0") << "it is outside the budget";
    EXPECT_LT(phone.sustained_turn_s(tuned.result->winner), 1.15 * phone.sustained_turn_s(phone.true_best(0.05)));
    EXPECT_LT(tuned.used, aim.budget * 1.1);
  }
}

TEST(DeviceTuner, AResumedSearchTriesAgainWhatFailedForAPassingReason) {
  const TemporaryDirectory folder;
  const auto path = folder.path() / "journal";
  SimulatedPhone phone(7, k_files);
  {
    phone.killed_above_bytes = 0;
    JournalRig journal(phone, path);
    EXPECT_FALSE(tune_on(journal, phone, {.quick = true}).result);
  }
  phone.killed_above_bytes = UINT64_MAX;
  JournalRig journal(phone, path);
  EXPECT_EQ(tune_on(journal, phone, {.quick = true}).result.value().winner.model, "Q4_K_M");
}

TEST(SpeedModel, LearnsEachFactorFromSamplesThatVaryThemAll) {
  const SimulatedPhone phone(1, k_files);
  const Space space(phone.facts, {},
                    {{"Q8_0", "arm64-dotprod"},
                     {"Q8_0", "arm64-dotprod", {.flash_attention = false}},
                     {"Q4_0", "arm64-dotprod"},
                     {"Q4_0", "arm64-dotprod", {.flash_attention = false}}});
  const auto truth = [&](const Point& point) {
    const Candidate candidate = space.at(point);
    return (candidate.model == "Q4_0" ? 30 : 20) * (candidate.settings.flash_attention ? 1 : 1.08) *
           std::sqrt(candidate.settings.threads);
  };
  const Workload turn;
  SpeedModel model(space, Part::decode, turn);
  std::mt19937 random(1);
  for (int count = 0; count < 600; ++count) {
    const Point point{random() % 4, random() % 3, 0};
    const double drift = count < 300 ? 1 : 0.9;
    model.learn(point, {.at_s = 1.0 * count,
                        .decode_tok_s = drift * truth(point) * std::lognormal_distribution(0.0, 0.1)(random)});
  }
  for (size_t setup = 0; setup < 4; ++setup) {
    EXPECT_NEAR(std::exp(model.expected().log_tok_s(setup, 1)) / truth({setup, 1, 0}), 0.9, 0.05);
  }
}

TEST(SpeedModel, DoesNotRankFilesByThePlainBuild) {
  const SimulatedPhone phone(1, k_files);
  const Space space(
      phone.facts, {},
      {{"Q4_0", "arm64-dotprod"}, {"Q4_0", "arm64-plain"}, {"Q8_0", "arm64-dotprod"}, {"Q8_0", "arm64-plain"}});
  const Workload turn;
  SpeedModel model(space, Part::decode, turn);
  const double tok_s[] = {139, 22, 105, 59};
  for (size_t setup = 0; setup < 4; ++setup) {
    model.learn({setup, 1, 1}, {.decode_tok_s = tok_s[setup]});
  }
  EXPECT_NEAR(std::exp(model.expected().log_tok_s(0, 1) - model.expected().log_tok_s(2, 1)), 139.0 / 105, 0.05);
}

TEST(CommonFile, MustQualifyEverywhereAndCountsEachDeviceAlike) {
  EXPECT_EQ(common_file({{{"a", 100}, {"b", 90}, {"c", 500}}, {{"a", 1}, {"b", 2}}}), "b");
  EXPECT_EQ(common_file({{{"a", 1}}, {{"b", 1}}}), std::nullopt);
}

} // namespace
} // namespace armdyno
