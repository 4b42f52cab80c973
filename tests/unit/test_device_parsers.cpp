#include "device/builds.hpp"
#include "device/facts/kernel_text.hpp"
#include "device/facts/state.hpp"
#include "device/facts/survey.hpp"
#include "device/transport/adb.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

namespace armdyno {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::string core(int cpu, const char* part, const char* features = "fp asimd") {
  return fmt::format("processor : {}\nFeatures : {}\nCPU implementer : 0x41\nCPU part : {}\n\n", cpu, features, part);
}

DeviceFacts facts_of(std::string cpuinfo, DeviceFiles files = {}) {
  files["/proc/cpuinfo"] = std::move(cpuinfo);
  return parse_facts(files);
}

TEST(Facts, AFeatureCountsOnlyIfEveryCoreHasIt) {
  const auto facts = facts_of(core(0, "0xd05", "asimd fphp asimdhp asimddp") + core(1, "0xd09", "asimd fphp asimdhp"));
  EXPECT_THAT(facts.features, ElementsAre("fp16"));
  EXPECT_THAT(facts.builds, ElementsAre("arm64-plain"));
}

TEST(Facts, TheExynos9810LacksWhatItsKernelLists) {
  const auto big = "processor : 4\nFeatures : asimd fphp asimdhp\nCPU implementer : 0x53\nCPU part : 0x002\n";
  EXPECT_THAT(facts_of(core(0, "0xd05", "asimd fphp asimdhp") + big).features, IsEmpty());
}

TEST(Facts, OldKernelsDescribeAllCoresAtOnce) {
  const auto facts = facts_of("processor : 0\nprocessor : 1\n" + core(2, "0xd03"));
  ASSERT_EQ(facts.clusters.size(), 1U);
  EXPECT_THAT(facts.clusters[0].cpus, ElementsAre(0, 1, 2));
  EXPECT_EQ(facts.clusters[0].core, "Cortex-A53");
}

TEST(Facts, LittleCoresAreSlowestWhateverTheirClockAndNumber) {
  const auto facts =
      facts_of(core(0, "0xd0b") + core(1, "0xd05"), {{cpu_path(0, "cpufreq/cpuinfo_max_freq"), "1800000"},
                                                     {cpu_path(1, "cpufreq/cpuinfo_max_freq"), "2000000"}});
  EXPECT_EQ(describe(facts), "Unnamed arm64 device (1x A76 + 1x A55)");
}

TEST(Facts, UsableCoresAreOnlineAndAllowed) {
  const auto facts = facts_of(core(0, "0xd05") + core(1, "0xd05") + core(3, "0xd05"),
                              {{"/proc/self/status", "Cpus_allowed:\tfe\nCpus_allowed_list:\t1-7\n"},
                               {"/sys/devices/system/cpu/present", "0-3\n"}});
  EXPECT_THAT(facts.usable_cpus, ElementsAre(1, 3));
  EXPECT_THAT(facts.offline_cpus, ElementsAre(2));
}

TEST(Facts, Avx512NeedsVnni) {
  const std::string skylake =
      "processor : 0\nflags : lm sse4_2 avx f16c fma avx2 bmi2 avx512f avx512cd avx512vl avx512dq avx512bw";
  EXPECT_EQ(widest_build(facts_of(skylake)).name, "x86-avx2");
  EXPECT_EQ(widest_build(facts_of(skylake + " avx512_vnni")).name, "x86-avx512");
  EXPECT_THROW(usable_build(facts_of(skylake), "x86-avx512"), InputError);
}

TEST(Facts, EmulatorsAreKnownByWhatTheyShow) {
  const auto emulated = [](const std::string& property, const char* machine) {
    return facts_of(core(0, "0xd05"), {{"/commands/getprop", "[ro.product.cpu.abilist]: [arm64-v8a]\n" + property},
                                       {"/commands/machine", machine}})
        .emulated;
  };
  EXPECT_FALSE(emulated("[ro.kernel.qemu]: [0]\n[ro.hardware]: [qcom]", "aarch64"));
  EXPECT_TRUE(emulated("[ro.kernel.qemu]: [1]", "aarch64"));
  EXPECT_TRUE(emulated("[ro.hardware]: [ranchu]", "aarch64"));
  EXPECT_TRUE(emulated("", "x86_64"));
}

TEST(Facts, AContainersLimitCapsFreeMemory) {
  const std::string meminfo = "MemTotal: 8000 kB\nMemAvailable: 4000 kB\n";
  EXPECT_EQ(available_memory_bytes({{"/proc/meminfo", meminfo}, {"/sys/fs/cgroup/memory.max", "max\n"}}), 4096000U);
  EXPECT_EQ(available_memory_bytes({{"/proc/meminfo", meminfo}, {"/sys/fs/cgroup/memory.max", "1000\n"}}), 1000U);
  EXPECT_EQ(available_memory_bytes({}), std::nullopt);
}

TEST(Builds, EachFollowsItsBaseAndIsBuilt) {
  std::vector<std::string> seen{""};
  for (const auto& build : all_builds()) {
    EXPECT_THAT(seen, testing::Contains(build.base));
    seen.push_back(build.name);
    EXPECT_TRUE(build.arch != "arm64" || (fs::exists(build.runner()) && fs::exists(build.server()))) << build.name;
  }
}

RC_GTEST_PROP(CpuList, SurvivesFormatting, (const std::set<uint8_t>& numbers)) {
  const std::vector<int> cpus(numbers.begin(), numbers.end());
  RC_ASSERT(parse_cpu_list(format_cpu_list(cpus)) == cpus);
}

TEST(CpuList, MalformedOnesAreEmpty) {
  for (const char* text : {"", "-1", "0-2000000000", "1-2-3", "0-7,0-7", "x"}) {
    EXPECT_THAT(parse_cpu_list(text), IsEmpty()) << text;
  }
}

TEST(Probe, FilesKeepTheirExactEnds) {
  const DeviceFiles expected{{"/a b", "1\n"}, {"/c", "2"}, {"/d", ""}};
  EXPECT_EQ(parse_probe("==> /dev/null <==\n\n==> /a b <==\n1\n\n==> /c <==\n2\n==> /d <==\n"), expected);
}

TEST(Adb, ListsEveryStateAndOddSerial) {
  std::vector<std::string> parsed;
  for (const auto& entry : parse_adb_devices(
           "* daemon started successfully\r\nList of devices attached\r\n"
           "R5CX1                  device usb:1-2 product:a16 model:SM_A165F device:a16 transport_id:3\r\n"
           "(no serial number)     unauthorized usb:1-3 transport_id:4\n"
           "0123456789ABCDEF       no permissions (missing udev rules?); see [http://x/y] usb:1-4 transport_id:5\n"
           "adb-R5CX1-a1 (2)._adb-tls-connect._tcp offline transport_id:6\nemulator-5554\trecovery\n\n")) {
    parsed.push_back(entry.serial + "|" + entry.state + "|" + entry.transport_id);
    EXPECT_EQ(why_unreachable(entry).has_value(), entry.state != "device");
  }
  EXPECT_THAT(parsed,
              ElementsAre("R5CX1|device|3", "(no serial number)|unauthorized|4", "0123456789ABCDEF|no permissions|5",
                          "adb-R5CX1-a1 (2)._adb-tls-connect._tcp|offline|6", "emulator-5554|recovery|"));
}

TEST(State, KernelSensorsSkipDeadOnesAndTripPoints) {
  DeviceFiles files;
  for (const auto& [type, reading] : {std::pair{"cpu-0-0", "41000"},
                                      {"cpu-1-0", "43500"},
                                      {"cpuss-0", "-273000"},
                                      {"cpu-hw-trip-0", "95000"},
                                      {"gpu", "60000"}}) {
    files[fmt::format("/sys/class/thermal/{}/type", type)] = type;
    files[fmt::format("/sys/class/thermal/{}/temp", type)] = reading;
  }
  EXPECT_DOUBLE_EQ(parse_state(files).temperature_c().value_or(0), 43.5);
}

TEST(State, FakedAndStaleValuesAreUnknown) {
  const auto state = parse_state(
      {{"/commands/battery", "Current Battery Service state:\n  (UPDATES STOPPED -- use 'reset')\n  temperature: 250"},
       {"/commands/thermalservice", "IsStatusOverride: true\nThermal Status: 0\nCached temperatures:\n"
                                    "\tTemperature{mValue=50.0, mType=0, mName=AP, mStatus=0}\nHAL Ready: false"}});
  EXPECT_EQ(state.temperature_c(), std::nullopt);
  EXPECT_EQ(state.thermal_status, std::nullopt);
  EXPECT_EQ(state.battery_saver, std::nullopt);
}

TEST(State, APhoneIsAwakeOnlyWhileItIsInteractive) {
  const auto awake = [](const char* dump) { return parse_state({{"/commands/power", dump}}).awake; };
  EXPECT_EQ(awake("  mWakefulness=Awake\r\n  mWakefulnessChanging=false"), true);
  EXPECT_EQ(awake("  mWakefulness=Dozing"), false);
  EXPECT_EQ(awake("  mWakefulness=Asleep"), false);
  EXPECT_EQ(awake(""), std::nullopt);
}

TEST(State, RealPhonesDumpsAreReadRight) {
  const fs::path captures = "../shared/data/captures";
  if (!fs::exists(captures)) {
    GTEST_SKIP() << "no captures of real phones";
  }
  const auto temperatures = [&](const char* command, const char* name) {
    const auto state = parse_state({{command, read_file(captures / name)}});
    return std::vector{state.cpu_temperature_c.value_or(-1), state.skin_temperature_c.value_or(-1),
                       state.battery_temperature_c.value_or(-1)};
  };
  EXPECT_THAT(temperatures("/commands/thermalservice", "thermalservice-galaxy-s24.txt"), ElementsAre(19.1, 21.7, 18.6));
  EXPECT_THAT(temperatures("/commands/thermalservice", "thermalservice-samsung-sdhms.txt"),
              ElementsAre(24, 25.3, 24.4));
  EXPECT_THAT(temperatures("/commands/battery", "battery-nexus5-crlf.txt"), ElementsAre(-1, -1, 18));
}

} // namespace
} // namespace armdyno
