#include "measure/bench.hpp"
#include "measure/lab.hpp"
#include "measure/placement.hpp"
#include "measure/validity.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <gmock/gmock.h>

#include <set>

namespace armdyno {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const DeviceFacts k_snapdragon_855{.clusters = {{{0, 1, 2, 3}}, {{4, 5, 6}}, {{7}}},
                                   .usable_cpus = {0, 1, 2, 3, 4, 5, 6, 7}};

// Discards its first samples for these reasons, and fails for the file named "broken".
struct ScriptedRig : Rig {
  Reading time(const Candidate& candidate, const Probe& /*probe*/) override {
    const auto reason = asked.size() < discards.size() ? discards[asked.size()] : Flaw::none;
    asked.push_back(candidate);
    return {.spent_s = 1,
            .failure =
                candidate.model == "broken" ? std::optional(Failure{FailureKind::crashed, "badly"}) : std::nullopt,
            .sample = {.prefill_tok_s = 100, .decode_tok_s = reason == Flaw::none ? 20 : 2, .discarded = reason}};
  }
  Reading replay(const Candidate& /*candidate*/, const Stretch& /*stretch*/) override { return {}; }
  Reading score(const Candidate& /*candidate*/, int /*tokens*/) override { return {}; }
  Reading cool_down(Seconds /*limit*/) override { return {}; }

  std::vector<Flaw> discards;
  std::vector<Candidate> asked;
};

struct LabTest : ::testing::Test {
  void run_block(const std::vector<Candidate>& candidates) {
    lab.run_block(candidates, [&](auto&) { return lab.full_probe(); }, Phase::final);
  }

  Subjects subjects{{"a", {}}, {"b", {}}, {"broken", {}}};
  ScriptedRig rig;
  Lab lab{rig, k_snapdragon_855, subjects, {}, 1};
};

TEST_F(LabTest, BlocksAreShuffledButLoadEachFileOnce) {
  std::set<std::vector<Candidate>> orders;
  for (int block = 0; block < 20; ++block) {
    run_block({{"a", "x", {1}}, {"b", "x", {1}}, {"a", "x", {2}}, {"b", "x", {2}}});
    const auto order = std::exchange(rig.asked, {});
    EXPECT_EQ(order[0].model, order[1].model);
    orders.insert(order);
  }
  EXPECT_GT(orders.size(), 5U);
}

TEST_F(LabTest, ASpoiledSampleIsKeptAsideAndRepeated) {
  rig.discards = {Flaw::other_load};
  run_block({{"a"}});
  const Trial trial = lab.trials().at(0);
  EXPECT_EQ(trial.samples.size(), 2U);
  EXPECT_DOUBLE_EQ(*trial.decode_tok_s, 20);
  EXPECT_TRUE(lab.notes().empty());
}

TEST_F(LabTest, LoadThatNeverEndsIsMeasuredAndNoted) {
  rig.discards.assign(100, Flaw::other_load);
  for (int block = 0; block < 10; ++block) {
    run_block({{"a"}});
  }
  EXPECT_LT(rig.asked.size(), 15U);
  EXPECT_EQ(lab.trials().at(0).status(), "ok");
  EXPECT_THAT(lab.notes(), ElementsAre(HasSubstr("Other programs")));
}

TEST_F(LabTest, ACandidateThatAlwaysSwapsHasNoSpeed) {
  rig.discards.assign(3, Flaw::paging);
  run_block({{"a"}});
  EXPECT_EQ(lab.trials().at(0).failure.value().kind, FailureKind::unmeasurable);
  EXPECT_FALSE(lab.trials().at(0).decode_tok_s);
}

TEST_F(LabTest, ASleepingPhoneEndsTheRunInsteadOfGivingSpeeds) {
  rig.discards.assign(3, Flaw::asleep);
  EXPECT_THROW(run_block({{"a"}}), SystemError);
}

TEST_F(LabTest, ACrashIsRecordedOnceAndTheRestGoOn) {
  run_block({{"broken"}, {"a"}});
  run_block({{"broken"}, {"a"}});
  EXPECT_EQ(rig.asked.size(), 3U);
  EXPECT_EQ(lab.trial({"broken"}).status(), "crashed: badly");
  EXPECT_EQ(lab.trial({"a"}).samples.size(), 2U);
}

TEST(Validity, TooManyThreadsAreSlowButNotDisturbed) {
  EXPECT_EQ(disturbance({.ms = 1000, .own_cpu_ms = 2000, .other_cpu_ms = 10}, 8), Flaw::none);
  EXPECT_EQ(disturbance({.ms = 1000, .own_cpu_ms = 2000, .other_cpu_ms = 3000}, 2), Flaw::none);
  EXPECT_EQ(disturbance({.ms = 1000, .own_cpu_ms = 1400, .other_cpu_ms = 600}, 2), Flaw::other_load);
  EXPECT_EQ(disturbance({.ms = 1000, .own_cpu_ms = 2000, .major_faults = 500}, 2), Flaw::paging);
}

TEST(Validity, SpeedsAboveTheCeilingsAreImpossible) {
  const Subject subject{.file = {.bytes_per_token = 1'000'000'000}, .prefill_multiplies_per_token = 1'000'000'000};
  const Ceilings ceilings{.memory_gb_s = 20, .multiply_gop_s = 300};
  EXPECT_EQ(impossibility({.prefill_tok_s = 200, .decode_tok_s = 19}, subject, ceilings), Flaw::none);
  EXPECT_EQ(impossibility({.decode_tok_s = 40}, subject, ceilings), Flaw::above_bandwidth);
  EXPECT_EQ(impossibility({.prefill_tok_s = 600}, subject, ceilings), Flaw::above_multiply_rate);
}

TEST(Validity, AnAvailableKleidiaiKernelIsNoProofOfUse) {
  const std::string kernel = "kleidiai: primary q4 kernel feature DOTPROD";
  const std::string weights = "load_tensors: CPU_KLEIDIAI model buffer size = 5.00 MiB";
  const Build& dotprod = find_build("arm64-dotprod-kleidiai");
  EXPECT_TRUE(why_kleidiai_unproven(dotprod, {kernel, "load_tensors: CPU_REPACK model buffer size = 5.00 MiB"}));
  EXPECT_FALSE(why_kleidiai_unproven(dotprod, {kernel, weights}));
  EXPECT_TRUE(why_kleidiai_unproven(dotprod, {"kleidiai: primary q4 kernel feature I8MM", weights}));
  EXPECT_FALSE(
      why_kleidiai_unproven(find_build("arm64-i8mm-kleidiai"), {"kleidiai: primary q4 kernel feature SME2", weights}));
}

TEST(Validity, PinnedThreadsMustRunWhereTheyWereTold) {
  EXPECT_EQ(misplacement({6, 7}, {.cpus = {6, 7}, .batch_cpus = {4, 5, 6, 7}}), Flaw::none);
  EXPECT_EQ(misplacement({0, 7}, {.cpus = {6, 7}, .batch_cpus = {4, 5, 6, 7}}), Flaw::misplaced);
  EXPECT_EQ(misplacement({0, 7}, {}), Flaw::none);
}

TEST(Placement, CoreSetsFollowTheClusters) {
  EXPECT_EQ(fast_cores(k_snapdragon_855), (Placement{4, {4, 5, 6, 7}}));
  const auto all = placements(k_snapdragon_855);
  for (const Placement& wanted : {Placement{1, {7}}, {2, {4, 5, 6, 7}}, {3, {4, 5, 6}}, {4, {}}, {6, {}}, {8, {}}}) {
    EXPECT_THAT(all, Contains(wanted));
  }
}

TEST(Placement, TheSlowestCoresAreOfferedForTheirLowPower) {
  DeviceFacts facts = k_snapdragon_855;
  facts.clusters[0].capacity = 256;
  facts.clusters[1].capacity = 512;
  EXPECT_THAT(placements(facts), Contains(Placement{7, {0, 1, 2, 3, 4, 5, 6}}));
  EXPECT_DOUBLE_EQ(relative_power({7, {0, 1, 2, 3, 4, 5, 6}}, facts), 4 / 16.0 + 3 / 4.0);
  EXPECT_DOUBLE_EQ(relative_power({2, {}}, facts), 1 + 1 / 4.0);
}

TEST(Kernels, AnEmulatorsPredictionsCountOnlyWithoutARealDevice) {
  const TemporaryDirectory cache;
  setenv("ARMDYNO_CACHE", cache.path().c_str(), 1);
  const Device emulator{.facts = {.emulated = true}};
  const Kernel kernel{GGML_TYPE_Q4_0, 64, 64};
  const auto predicted = measure_kernels({emulator}, {kernel}, 8).get();
  const auto beside_a_real_one = measure_kernels({emulator, local_device(), emulator}, {kernel}, 8).get();
  ASSERT_EQ(beside_a_real_one.size(), 1U);
  EXPECT_NE(beside_a_real_one[0].at(0).at(kernel).decode_us, predicted.at(0).at(0).at(kernel).decode_us);
}

TEST(Placement, OfflineCoresAreLeftOut) {
  DeviceFacts facts = k_snapdragon_855;
  facts.usable_cpus = {0, 1, 2, 3, 7};
  EXPECT_EQ(fast_cores(facts), (Placement{5, {}}));
  facts.usable_cpus = {0};
  EXPECT_THAT(placements(facts), ElementsAre(Placement{1, {}}));
}

TEST(Settings, BecomeLlamaServerArguments) {
  const Settings settings = placed({.kv_type = KvType::q8_0, .mmap = false}, {2, {6, 7}}, {8, {}}, k_snapdragon_855);
  EXPECT_EQ(join(llama_args(settings), " "),
            "-t 2 -tb 8 -C 0xC0 -Cb 0xFF -fa on -ctk q8_0 -ctv q8_0 --load-mode none -c 2048 -np 1 --cache-ram 0");
  EXPECT_EQ(cpu_mask({4, 5, 6, 7, 8}), "0x1F0");
}

} // namespace
} // namespace armdyno
