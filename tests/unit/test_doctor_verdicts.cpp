#include "doctor/checks/app.hpp"
#include "doctor/checks/device.hpp"
#include "doctor/checks/gap.hpp"
#include "doctor/checks/model.hpp"
#include "doctor/checks/process.hpp"

#include <gmock/gmock.h>

#include <algorithm>

namespace armdyno::doctor {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

DeviceFacts snapdragon_855() {
  DeviceFacts facts{.name = "Pixel 4", .arch = "arm64", .android = true, .features = {"dotprod", "fp16"}};
  facts.clusters = {{.cpus = {0, 1, 2, 3}, .max_khz = 1785600},
                    {.cpus = {4, 5, 6}, .max_khz = 2419200},
                    {.cpus = {7}, .max_khz = 2841600}};
  facts.clusters[0].little = true;
  facts.total_memory_bytes = 6'000'000'000;
  facts.free_memory_bytes = 2'000'000'000;
  return facts;
}

struct Thread {
  int cpu;
  double share = 1;
  std::string name = "openmp_worker";
};

// Five snapshots, a second apart, on a cool phone at full clock.
std::vector<ProcessSnapshot> watch(const std::vector<Thread>& threads) {
  std::vector<ProcessSnapshot> snapshots;
  for (int second = 0; second < 5; ++second) {
    ProcessSnapshot now{
        .time_s = 100.0 + second, .resident_bytes = 1'300'000'000, .swapped_bytes = 0, .cpuset = "/top-app"};
    now.device = {.battery_temperature_c = 33.9, .battery_saver = false};
    for (const auto& cluster : snapdragon_855().clusters) {
      for (const int cpu : cluster.cpus) {
        now.busy_ticks[cpu] = 0;
        now.device.clock_khz[cpu] = *cluster.max_khz;
      }
    }
    for (const auto& [cpu, share, name] : threads) {
      const double ticks = second * share * k_ticks_per_second;
      now.threads.emplace(now.threads.size(),
                          ThreadSnapshot{{name, share > 0, ticks, 0, cpu}, {0, 1, 2, 3, 4, 5, 6, 7}});
      now.process.ticks += ticks;
      now.busy_ticks[cpu] += ticks;
    }
    snapshots.push_back(now);
  }
  return snapshots;
}

std::vector<ProcessSnapshot> watch_healthy() {
  return watch({{4}, {5}, {6}, {7}, {0, 0.02, "RenderThread"}});
}

Checks judge(const std::vector<ProcessSnapshot>& snapshots, const ProcessFiles& files = {}) {
  return judge_process(snapshots, files, snapdragon_855());
}

std::vector<std::string> findings(Checks checks) {
  std::ranges::stable_sort(checks, worse);
  std::vector<std::string> ids;
  for (const auto& check : checks) {
    if (check.outcome == Outcome::found) {
      ids.push_back(check.id);
    }
  }
  return ids;
}

Check row(const Checks& checks, std::string_view id) {
  return checks.at(std::ranges::find(checks, id, &Check::id) - checks.begin());
}

TEST(JudgeProcess, OneVisitToALittleCoreIsNoFinding) {
  auto snapshots = watch_healthy();
  snapshots[3].threads[0].stat.cpu = 3;
  EXPECT_THAT(findings(judge(snapshots)), IsEmpty());
}

TEST(JudgeProcess, AThreadThatStaysOnALittleCoreIsOne) {
  EXPECT_THAT(findings(judge(watch({{3}, {5}, {6}, {7}}))), ElementsAre("placement"));
}

TEST(JudgeProcess, UsingEveryCoreIsPricedOnce) {
  const auto checks = judge(watch({{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}}));
  EXPECT_THAT(findings(checks), ElementsAre("threads", "placement"));
  EXPECT_FALSE(row(checks, "placement").cost.decode_factor);
  EXPECT_THAT(row(checks, "placement").fix, HasSubstr("taskset F0"));
}

TEST(JudgeProcess, NoCoreIsLittleWhereAllAre) {
  auto device = snapdragon_855();
  device.clusters[1].little = device.clusters[2].little = true;
  EXPECT_THAT(findings(judge_process(watch({{0}, {1}, {2}, {3}, {4}, {5}}), {}, device)), IsEmpty());
}

TEST(JudgeProcess, IdleThreadsAreAFindingOnlyIfTheyAreWorkers) {
  EXPECT_THAT(findings(judge(watch({{7}, {4, 0}, {5, 0}}))), ElementsAre("threads", "idle-workers"));
  EXPECT_EQ(row(judge(watch({{7}, {4, 0, "binder"}})), "idle-workers").outcome, Outcome::unknown);
}

TEST(JudgeProcess, WorkersThatLiveForOneTokenAreCounted) {
  auto snapshots = watch({{7}});
  int next_id = 100;
  for (auto& snapshot : snapshots) {
    for (const int cpu : {0, 1, 2}) {
      snapshot.threads[next_id++] = {{.runnable = true, .cpu = cpu}, {0, 1, 2, 3}};
    }
  }
  EXPECT_EQ(summarize(snapshots).busy_threads, 4);
  EXPECT_THAT(findings(judge(snapshots)), ElementsAre("placement"));
}

TEST(JudgeProcess, StarvedThreadsAreBlamedOnOthersOnlyIfOthersTookTheCores) {
  auto snapshots = watch({{4, 0.4}, {5, 0.4}, {6, 0.4}, {7, 0.4}});
  EXPECT_THAT(findings(judge(snapshots)), IsEmpty());
  for (auto& [cpu, ticks] : snapshots.back().busy_ticks) {
    ticks = 4 * k_ticks_per_second;
  }
  EXPECT_THAT(findings(judge(snapshots)), ElementsAre("other-load"));
}

TEST(JudgeProcess, OnlyTheClocksOfWorkingCoresCount) {
  const auto severity_with = [](std::initializer_list<int> cpus, int khz) {
    auto snapshots = watch_healthy();
    for (auto& snapshot : snapshots) {
      std::ranges::for_each(cpus, [&](int cpu) { snapshot.device.clock_khz[cpu] = khz; });
    }
    return row(judge(snapshots), "frequency").severity;
  };
  EXPECT_EQ(severity_with({0, 1, 2, 3}, 300000), Severity::none);
  EXPECT_EQ(severity_with({4, 5, 6, 7}, 1612800), Severity::minor);
  EXPECT_EQ(severity_with({4, 5, 6, 7}, 710400), Severity::warning);
}

TEST(JudgeProcess, PagingIsFoundAndALittleSwapIsNot) {
  auto snapshots = watch_healthy();
  snapshots.back().swapped_bytes = 60'000'000;
  EXPECT_EQ(row(judge(snapshots), "memory").outcome, Outcome::ruled_out);
  snapshots.back().swapped_bytes = 600'000'000;
  EXPECT_EQ(row(judge(snapshots), "memory").severity, Severity::warning);
  snapshots.back().process.major_faults = 4000;
  EXPECT_EQ(row(judge(snapshots), "memory").severity, Severity::error);
}

TEST(JudgeProcess, StorageGoesByPathOnAndroidAndByFileSystemElsewhere) {
  const auto outcome = [](const std::string& path, const std::string& type, const DeviceFacts& device) {
    return row(judge_process(watch_healthy(), {.models = {{path, type}}}, device), "storage").outcome;
  };
  EXPECT_EQ(outcome("/storage/emulated/0/Download/m.gguf", "fuse", snapdragon_855()), Outcome::found);
  EXPECT_EQ(outcome("/storage/1A2B-3C4D/Android/data/app/m.gguf", "", snapdragon_855()), Outcome::found);
  EXPECT_EQ(outcome("/data/user/0/app/files/m.gguf", "f2fs", snapdragon_855()), Outcome::ruled_out);
  EXPECT_EQ(outcome("/mnt/c/m.gguf", "9p", {}), Outcome::found);
  EXPECT_EQ(outcome("/mnt/disk/m.gguf", "ext4", {}), Outcome::ruled_out);
}

TEST(JudgeDevice, WhatCannotBeReadIsUnknown) {
  for (const auto& check : judge_device({.thermal_status = 0}, snapdragon_855())) {
    EXPECT_EQ(check.outcome, check.id == "cpu-features" ? Outcome::ruled_out : Outcome::unknown) << check.id;
  }
}

TEST(JudgeDevice, HeatAndCappedClocksAreFound) {
  const DeviceState state{.skin_temperature_c = 44, .clock_limit_khz = {{7, 1804800}}};
  EXPECT_THAT(findings(judge_device(state, snapdragon_855())), ElementsAre("heat", "frequency"));
}

TEST(JudgeApp, OneEnginesFallbackDoesNotSaveAnother) {
  App app{.arch = "arm64"};
  app.variants = {{.family = "libllama", .required = Features{"dotprod", "fp16", "i8mm"}},
                  {.family = "libwhisper", .required = Features{"dotprod", "fp16"}}};
  const auto device = snapdragon_855();
  EXPECT_THAT(findings(judge_app(app, &device)), ElementsAre("illegal-instructions"));
}

TEST(JudgeApp, KernelsChosenAtRunTimeNeitherCrashNorCountAsMissing) {
  App app{.arch = "arm64"};
  app.variants = {{.required = Features{}, .dispatched = {"dotprod", "i8mm", "sme"}, .kleidiai = true}};
  const auto device = snapdragon_855();
  EXPECT_EQ(judge_illegal_instructions(app, &device).outcome, Outcome::ruled_out);
  EXPECT_EQ(judge_features(app, &device).severity, Severity::minor);
  EXPECT_EQ(judge_features(app, nullptr).severity, Severity::minor);
}

TEST(JudgeApp, AMinorFindingDoesNotHideThatRepackIsOff) {
  App app{.arch = "arm64"};
  app.variants = {{.required = Features{"dotprod"}, .repack = false, .macro_prefix = "LM_"}};
  const auto device = snapdragon_855();
  const auto check = judge_features(app, &device);
  EXPECT_EQ(check.severity, Severity::warning);
  EXPECT_THAT(check.evidence, HasSubstr("repack is switched off; Pixel 4 also has fp16"));
  EXPECT_THAT(check.fix, testing::AllOf(HasSubstr("+fp16"), HasSubstr("(LM_GGML_USE_CPU_REPACK)")));
  app.variants[0].required->clear();
  const DeviceFacts without_dotprod{.arch = "arm64"};
  EXPECT_EQ(judge_features(app, &without_dotprod).outcome, Outcome::ruled_out);
}

TEST(JudgeApp, Fp16IsNotAdvisedForAGgmlThatHasNoKernelForIt) {
  App app{.arch = "arm64"};
  app.variants = {{.required = Features{"dotprod"}}};
  const auto device = snapdragon_855();
  EXPECT_EQ(judge_features(app, &device).severity, Severity::minor);
  app.variants[0].gains_from_fp16 = false;
  EXPECT_EQ(judge_features(app, &device).outcome, Outcome::ruled_out);
}

TEST(JudgeApp, ANewerArchitectureWithNoExtensionIsStillNoBaseline) {
  App app{.arch = "arm64"};
  app.variants = {{.required = Features{}, .arch_flag = "-march=armv8.2-a"}};
  const DeviceFacts cortex_a53{.arch = "arm64"};
  const auto device = snapdragon_855();
  EXPECT_EQ(judge_illegal_instructions(app, &cortex_a53).outcome, Outcome::found);
  EXPECT_EQ(judge_illegal_instructions(app, nullptr).outcome, Outcome::unknown);
  EXPECT_EQ(judge_illegal_instructions(app, &device).outcome, Outcome::ruled_out);
}

GgufTensor matrix(int layer, ggml_type type, int64_t rows = 1024) {
  return {"blk." + std::to_string(layer) + ".ffn_up.weight", type, 1024, rows, 0, rows * ggml_row_size(type, 1024)};
}

TEST(JudgeModel, FastKernelsDependOnTypeRowsAndDevice) {
  const DeviceFacts x86{.features = {"avx2"}};
  EXPECT_TRUE(has_fast_kernel(matrix(0, GGML_TYPE_Q8_0, 12), snapdragon_855()));
  EXPECT_FALSE(has_fast_kernel(matrix(0, GGML_TYPE_Q6_K, 12), snapdragon_855()));
  EXPECT_FALSE(has_fast_kernel(matrix(0, GGML_TYPE_Q4_0, 10), snapdragon_855()));
  EXPECT_FALSE(has_fast_kernel(matrix(0, GGML_TYPE_Q8_0), x86));
  EXPECT_TRUE(has_fast_kernel(matrix(0, GGML_TYPE_Q4_K), x86));
}

TEST(JudgeModel, TheShareThatMissesThemIsByBytes) {
  const GgufInfo model{.tensors = {matrix(0, GGML_TYPE_Q4_0), matrix(1, GGML_TYPE_Q5_0)}};
  const auto check = row(judge_model(model, snapdragon_855()), "model-kernels");
  EXPECT_EQ(check.outcome, Outcome::found);
  EXPECT_THAT(check.evidence, HasSubstr("55%"));
}

TEST(JudgeModel, AFileIsNotBlamedWhereNoTypeAsPreciseIsFaster) {
  const auto outcome = [](const GgufTensor& tensor, const DeviceFacts& device) {
    return row(judge_model({.tensors = {tensor}}, device), "model-kernels").outcome;
  };
  const DeviceFacts x86{.arch = "x86_64", .features = {"avx2"}};
  EXPECT_EQ(outcome(matrix(0, GGML_TYPE_Q8_0), x86), Outcome::ruled_out);
  EXPECT_EQ(outcome(matrix(0, GGML_TYPE_Q3_K), x86), Outcome::found);
  EXPECT_EQ(outcome(matrix(0, GGML_TYPE_Q8_0, 50257), snapdragon_855()), Outcome::ruled_out); // GPT-2's head
  EXPECT_EQ(outcome(matrix(0, GGML_TYPE_F16), snapdragon_855()), Outcome::found);
}

TEST(JudgeModel, APublishedCostIsGivenOnlyForItsOwnTypeAndArchitecture) {
  const auto cost = [](ggml_type type, const DeviceFacts& device) {
    return row(judge_model({.tensors = {matrix(0, type)}}, device), "model-kernels").cost;
  };
  EXPECT_THAT(cost(GGML_TYPE_Q3_K, snapdragon_855()).text, HasSubstr("Q3_K_L"));
  EXPECT_THAT(cost(GGML_TYPE_BF16, snapdragon_855()).text, HasSubstr("BF16"));
  EXPECT_EQ(cost(GGML_TYPE_Q5_0, snapdragon_855()).basis, Cost::Basis::unknown);
  EXPECT_EQ(cost(GGML_TYPE_Q3_K, {.arch = "x86_64", .features = {"avx2"}}).basis, Cost::Basis::unknown);
}

TEST(JudgeModel, TheKvCacheCountsTowardsFitting) {
  GgufInfo model{.file_bytes = 1'700'000'000, .tensors = {matrix(0, GGML_TYPE_Q4_0)}};
  EXPECT_EQ(row(judge_model(model, snapdragon_855()), "memory").outcome, Outcome::ruled_out);
  model.f16_kv_bytes_per_token = 200'000;
  EXPECT_EQ(row(judge_model(model, snapdragon_855()), "memory").severity, Severity::warning);
  model.file_bytes = 5'000'000'000;
  EXPECT_EQ(row(judge_model(model, snapdragon_855()), "memory").severity, Severity::error);
}

TEST(Gap, CountsEachOfTheAppsFaultsOnceAndNoneThatWeShare) {
  const auto costing = [](const char* id, std::optional<double> factor) {
    return found(id, Severity::error, "", published("", factor), "");
  };
  const Checks checks{costing("optimization", 10), costing("optimization", 10), costing("frequency", 2),
                      costing("cpuset", {})};
  const auto gap = explain_gap(0.2, {.decode_tok_s = 20}, Ceilings{30, 150}, {1'000'000'000, 1'500'000'000}, checks);
  EXPECT_DOUBLE_EQ(*gap.factor, 100);
  EXPECT_DOUBLE_EQ(*gap.explained_share, 0.5);
  EXPECT_DOUBLE_EQ(*gap.memory_ceiling_tok_s, 30);
  EXPECT_DOUBLE_EQ(*gap.compute_ceiling_tok_s, 100);
  EXPECT_THAT(gap.unpriced, ElementsAre("cpuset"));
  EXPECT_THAT(describe(gap), HasSubstr("explain 50% of it and leave 10.0x"));
  EXPECT_THAT(describe(explain_gap(21, {.decode_tok_s = 20}, {}, {}, checks)), HasSubstr("no gap"));
}

TEST(PinnedClocks, AGainMustClearTheNoiseAndOnlyTheGovernorCanRuleOut) {
  const auto before = unknown("frequency", "");
  const std::vector<ClockReading> free{{0.5}, {0.5}};
  const auto gained = judge_pinned_clocks(before, Pin::governor, free, {{0.6}, {0.6}});
  EXPECT_EQ(gained.severity, Severity::minor);
  EXPECT_EQ(gained.cost.text, "1.20x in decode (measured here)");
  EXPECT_EQ(judge_pinned_clocks(before, Pin::governor, free, {{0.4}, {0.9}}).outcome, Outcome::unknown);
  EXPECT_EQ(judge_pinned_clocks(before, Pin::governor, free, free).outcome, Outcome::ruled_out);
  EXPECT_EQ(judge_pinned_clocks(before, Pin::fixed_performance_mode, free, free).outcome, Outcome::unknown);
}

} // namespace
} // namespace armdyno::doctor
