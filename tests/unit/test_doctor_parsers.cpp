#include "doctor/binary/library.hpp"
#include "doctor/build/compile_commands.hpp"
#include "doctor/live/process_snapshot.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/paths.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

namespace armdyno::doctor {
namespace {

using testing::ElementsAre;

std::string machine_code(const std::vector<uint32_t>& words) {
  return {reinterpret_cast<const char*>(words.data()), 4 * words.size()};
}

TEST(MachineCode, TellsExtensionsFromTheirBaselineNeighbours) {
  const auto used = [](uint32_t word) { return list_features(features_used("arm64", machine_code({word}))); };
  EXPECT_EQ(used(0x4E829420), "dotprod");                    // sdot v0.4s, v1.16b, v2.16b
  EXPECT_EQ(used(0x4FA2E020), "dotprod");                    // sdot v0.4s, v1.16b, v2.4b[1]
  EXPECT_EQ(used(0x4E82A420), "i8mm");                       // smmla v0.4s, v1.16b, v2.16b
  EXPECT_EQ(used(0x4E420C20), "fp16");                       // fmla v0.8h, v1.8h, v2.8h
  EXPECT_EQ(used(0x45029820), "fp16, i8mm, sve");            // smmla z0.s, z1.b, z2.b
  EXPECT_EQ(used(0xD503477F), "sme");                        // smstart
  EXPECT_EQ(used(0x4EA29420), "baseline instructions only"); // mla v0.4s, v1.4s, v2.4s
  EXPECT_EQ(used(0x4E22CC20), "baseline instructions only"); // fmla v0.4s, v1.4s, v2.4s
  EXPECT_EQ(used(0x0E217820), "baseline instructions only"); // fcvtl v0.4s, v1.4h
}

TEST(MachineCode, FindsAnAddressInEitherOfItsForms) {
  // adrp x1, . - 0x2000; add x0, x1, #0x123
  const auto pair = machine_code({0xD0FFFFE1, 0x91048C20});
  EXPECT_TRUE(refers_to(pair, 0x5010, 0x3123));
  EXPECT_FALSE(refers_to(pair, 0x5010, 0x4123));
  EXPECT_FALSE(refers_to(pair, 0x5010, 0x3127));
  EXPECT_FALSE(refers_to(machine_code({0xD0FFFFE2, 0x91048C20}), 0x5010, 0x3123)); // the page is in x2
  EXPECT_TRUE(refers_to(machine_code({0x30000040}), 0x5010, 0x5019));              // adr x0, . + 9
}

RC_GTEST_PROP(Library, DamageIsReadOrRefused, (const std::vector<std::pair<uint16_t, char>>& changes)) {
  static const auto sound = read_file(engine_dir() / "libggml-cpu.so");
  auto bytes = sound;
  // The headers and tables lie at the two ends.
  for (const auto& [place, value] : changes) {
    bytes[place % 2 == 0 ? place / 2 % 1024 : bytes.size() - 1 - place / 2 % 2048] = value;
  }
  try {
    RC_ASSERT(inspect_library(bytes, "libx.so", "the source").name == "libx.so");
  } catch (const InputError& error) {
    RC_ASSERT(std::string_view(error.what()).starts_with("the source"));
  }
}

TEST(ArmFlag, ImpliedAndNamedFeaturesCombine) {
  EXPECT_EQ(features_of_arm_flag(""), Features{});
  EXPECT_EQ(features_of_arm_flag("armv8.2-a"), Features{});
  EXPECT_EQ(features_of_arm_flag("armv8.4-a+fp16"), (Features{"dotprod", "fp16"}));
  EXPECT_EQ(features_of_arm_flag("armv8.7a"), (Features{"dotprod", "i8mm"}));
  EXPECT_EQ(features_of_arm_flag("armv9-a+nosve"), (Features{"dotprod", "fp16"}));
  EXPECT_EQ(features_of_arm_flag("armv8.6-a+sve2"), (Features{"dotprod", "fp16", "i8mm", "sve"}));
  EXPECT_EQ(features_of_arm_flag("native+dotprod+noi8mm"), Features{"dotprod"});
  EXPECT_EQ(features_of_arm_flag("cortex-a76"), std::nullopt);
}

TEST(CompileCommands, TheLastFlagOfEachKernelSourceDecides) {
  const auto app = describe_commands(parse_compile_database(R"([
    {"file": "C:\\app\\ggml-cpu\\quants.c",
     "command": "clang.exe --target=aarch64-none-linux-android28 -O3 -march=armv8-a -O0 -march=armv8.4-a -DNDEBUG"},
    {"file": "/app/ggml-cpu/ops.cpp", "arguments": ["clang++", "-O0", "-Os", "-march=armv8.4-a", "-DNDEBUG"]},
    {"file": "/app/ggml-cpu/arch/arm/cpu-feats.cpp", "command": "clang++"},
    {"file": "/app/jni.cpp", "command": "clang++"}])",
                                                            "test"));
  ASSERT_EQ(app.variants.size(), 1U);
  EXPECT_EQ(app.arch, "arm64");
  EXPECT_EQ(app.variants[0].optimization_evidence, "-O0 on 1 of 2 compile commands, -Os on 1 of 2 compile commands");
  EXPECT_FALSE(app.variants[0].optimized);
  EXPECT_FALSE(app.variants[0].asserts);
  EXPECT_EQ(app.variants[0].required, Features{"dotprod"});
  EXPECT_THROW(parse_compile_database("[1]", "test"), InputError);
}

TEST(CompileCommands, RepackIsOnOnlyWhereItsMacroReachesTheBackend) {
  const auto repack = [](const std::vector<CompileCommand>& commands) {
    return describe_commands(commands).variants[0].repack;
  };
  EXPECT_EQ(repack({{"t", "ops.cpp", {"-O3"}}}), std::nullopt);
  EXPECT_EQ(repack({{"t", "its C++ sources", {"-DGGML_SCHED_MAX_COPIES=4"}}}), false);
  EXPECT_EQ(repack({{"t", "repack.cpp", {"-DGGML_CPU_REPACK=ON"}}}), false);
  EXPECT_EQ(repack({{"t", "repack.cpp", {"-D", "LM_GGML_USE_CPU_REPACK=1"}}}), true);
  EXPECT_EQ(repack({{"t", "repack.cpp", {"-DGGML_USE_CPU_REPACK", "-UGGML_USE_CPU_REPACK"}}}), false);
  EXPECT_EQ(repack({{"t", "repack.cpp", {"-DLM_GGML_USE_CPU", "-DGGML_USE_CPU_REPACK"}}}), false);
  EXPECT_EQ(repack({{"t", "repack.cpp", {"-DGGML_USE_CPU_REPACK"}}, {"t", "ggml-cpu.cpp", {}}}), false);
  EXPECT_EQ(repack({{"t", "ggml-cpu.cpp", {"-DGGML_USE_CPU_AARCH64"}}, {"t", "ggml-cpu-aarch64.cpp", {}}}), true);
}

TEST(CompileCommands, TheNdksTargetGivesTheArchitecture) {
  const auto arch = [](const std::string& target) {
    return describe_commands({{"ggml-cpu", "ggml-cpu/ops.cpp", {"/ndk/linux-x86_64/clang", "--target=" + target}}})
        .arch;
  };
  EXPECT_EQ(arch("aarch64-none-linux-android28"), "arm64");
  EXPECT_EQ(arch("armv7-none-linux-androideabi28"), "arm");
  EXPECT_EQ(arch("x86_64-none-linux-android28"), "x86_64");
  EXPECT_EQ(arch("i686-none-linux-android28"), "x86");
}

RC_GTEST_PROP(TaskStat, AnyThreadNameLeavesTheFieldsInPlace, (const std::string& name)) {
  const auto stat = parse_task_stat(
      "19524 (" + name + ") R 1 1 1 0 -1 0 9 0 7 0 5600 7 0 0 20 0 4 0 1 1 1 1 0 0 0 0 0 0 0 0 0 0 0 0 17 6 0 0");
  RC_ASSERT(stat.has_value());
  RC_ASSERT(std::tuple(stat->name, stat->runnable, stat->ticks, stat->major_faults, stat->cpu) ==
            std::tuple(name, true, 5607.0, 7.0, 6));
}

TEST(ProcessFiles, PathsKeepTheirSpacesAndFindTheirMount) {
  const auto files = parse_process_files("7f00-7f10 r-xp 0000 fe:00 12    /opt/my app/libggml-cpu.so\n"
                                         "7f10-7f20 r-xp 0000 fe:00 13    /opt/old.so (deleted)\n"
                                         "7f20-7f30 r--s 0000 00:2f 14    /media/my stick/model.gguf\n",
                                         "pipe:[4]\n-m\nrelative.gguf",
                                         "/dev/vda / ext4 rw 0 0\n/dev/sdb1 /media/my\\040stick exfat rw 0 0\n");
  EXPECT_THAT(files.code, ElementsAre("/opt/my app/libggml-cpu.so"));
  ASSERT_EQ(files.models.size(), 1U);
  EXPECT_EQ(files.models[0].file_system, "exfat");
}

} // namespace
} // namespace armdyno::doctor
