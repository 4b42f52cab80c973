#include "device/facts/cpuinfo.hpp"

#include "device/facts/kernel_text.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <set>

namespace armdyno {
namespace {

constexpr int k_arm = 0x41;
constexpr int k_hisilicon = 0x48;
constexpr int k_qualcomm = 0x51;
constexpr int k_samsung = 0x53;

// Part numbers as in Linux's arch/arm64/include/asm/cputype.h. Kryo cores go by the Cortex they derive from.
const std::map<std::pair<int, int>, std::string_view> k_core_names{
    {{k_arm, 0xc07}, "Cortex-A7"},        {{k_arm, 0xd03}, "Cortex-A53"},      {{k_arm, 0xd04}, "Cortex-A35"},
    {{k_arm, 0xd05}, "Cortex-A55"},       {{k_arm, 0xd07}, "Cortex-A57"},      {{k_arm, 0xd08}, "Cortex-A72"},
    {{k_arm, 0xd09}, "Cortex-A73"},       {{k_arm, 0xd0a}, "Cortex-A75"},      {{k_arm, 0xd0b}, "Cortex-A76"},
    {{k_arm, 0xd0c}, "Neoverse-N1"},      {{k_arm, 0xd0d}, "Cortex-A77"},      {{k_arm, 0xd40}, "Neoverse-V1"},
    {{k_arm, 0xd41}, "Cortex-A78"},       {{k_arm, 0xd44}, "Cortex-X1"},       {{k_arm, 0xd46}, "Cortex-A510"},
    {{k_arm, 0xd47}, "Cortex-A710"},      {{k_arm, 0xd48}, "Cortex-X2"},       {{k_arm, 0xd49}, "Neoverse-N2"},
    {{k_arm, 0xd4d}, "Cortex-A715"},      {{k_arm, 0xd4e}, "Cortex-X3"},       {{k_arm, 0xd4f}, "Neoverse-V2"},
    {{k_arm, 0xd80}, "Cortex-A520"},      {{k_arm, 0xd81}, "Cortex-A720"},     {{k_arm, 0xd82}, "Cortex-X4"},
    {{k_arm, 0xd85}, "Cortex-X925"},      {{k_arm, 0xd87}, "Cortex-A725"},     {{k_arm, 0xd8a}, "C1-Nano"},
    {{k_arm, 0xd8b}, "C1-Pro"},           {{k_arm, 0xd8c}, "C1-Ultra"},        {{k_arm, 0xd90}, "C1-Premium"},
    {{k_hisilicon, 0xd40}, "Cortex-A76"}, {{k_qualcomm, 0x001}, "Oryon"},      {{k_qualcomm, 0x002}, "Oryon"},
    {{k_qualcomm, 0x201}, "Kryo"},        {{k_qualcomm, 0x205}, "Kryo"},       {{k_qualcomm, 0x211}, "Kryo"},
    {{k_qualcomm, 0x800}, "Cortex-A73"},  {{k_qualcomm, 0x801}, "Cortex-A53"}, {{k_qualcomm, 0x802}, "Cortex-A75"},
    {{k_qualcomm, 0x803}, "Cortex-A55"},  {{k_qualcomm, 0x804}, "Cortex-A76"}, {{k_qualcomm, 0x805}, "Cortex-A55"},
    {{k_samsung, 0x001}, "Exynos-M1"},    {{k_samsung, 0x002}, "Exynos-M3"},   {{k_samsung, 0x003}, "Exynos-M4"},
    {{k_samsung, 0x004}, "Exynos-M5"}};

// Our name for a feature, and the kernel's flags that it takes. The x86 ones are all that those builds use.
const std::vector<std::pair<const char*, const char*>> k_features{
    {"dotprod", "asimddp"},
    {"fp16", "fphp asimdhp"},
    {"i8mm", "i8mm"},
    {"bf16", "bf16"},
    {"sve", "sve"},
    {"sve2", "sve2"},
    {"sme", "sme"},
    {"sme2", "sme2"},
    {"avx2", "sse4_2 avx f16c fma avx2 bmi2"},
    {"avx512", "avx512f avx512cd avx512vl avx512dq avx512bw avx512_vnni"}};

using CpuFlags = std::set<std::string_view>;

int parse_hex(std::string_view text) {
  int value = 0;
  if (text.starts_with("0x")) {
    std::from_chars(text.data() + 2, text.data() + text.size(), value, 16);
  }
  return value;
}

void keep_common(std::optional<CpuFlags>& common, std::string_view list) {
  const auto listed = words(list);
  CpuFlags flags(listed.begin(), listed.end());
  std::erase_if(flags, [&](auto flag) { return common && !common->contains(flag); });
  common = std::move(flags);
}

std::string arch_of(const CpuFlags& flags) {
  if (flags.contains("asimd")) {
    return "arm64";
  }
  if (flags.contains("lm")) {
    return "x86_64";
  }
  return flags.contains("vfp") ? "arm" : "";
}

} // namespace

std::string CoreKind::name() const {
  const auto found = k_core_names.find({implementer, part});
  return std::string(found == k_core_names.end() ? "" : found->second);
}

bool CoreKind::little() const {
  static const std::set<std::string> in_order{"Cortex-A7",   "Cortex-A35",  "Cortex-A53", "Cortex-A55",
                                              "Cortex-A510", "Cortex-A520", "C1-Nano"};
  return in_order.contains(name());
}

CpuInfo parse_cpuinfo(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  CpuInfo info;
  std::optional<CpuFlags> flags;
  // Kernels before 3.19 list all processors first, and then one description for them all.
  std::vector<int> undescribed;
  int implementer = 0;
  for (const auto line : lines(text)) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) {
      continue;
    }
    const auto key = trim(line.substr(0, colon));
    const auto value = trim(line.substr(colon + 1));
    if (key == "processor") {
      if (const auto cpu = parse_number<int>(value); cpu && *cpu >= 0 && *cpu < k_max_cpus) {
        info.cores[*cpu] = {};
        undescribed.push_back(*cpu);
      }
    } else if (key == "Features" || key == "flags") {
      keep_common(flags, value);
    } else if (key == "CPU implementer") {
      implementer = parse_hex(value);
    } else if (key == "CPU part") {
      for (const int cpu : std::exchange(undescribed, {})) {
        info.cores[cpu] = {implementer, parse_hex(value)};
      }
    }
  }
  const CpuFlags common = flags.value_or(CpuFlags());
  info.arch = arch_of(common);
  for (const auto& [feature, needs] : k_features) {
    if (std::ranges::all_of(words(needs), [&](auto flag) { return common.contains(flag); })) {
      info.features.emplace_back(feature);
    }
  }
  // The Exynos 9810's kernel lists its little cores' features for all. Its big ones, the only M3, are plain Armv8.0.
  if (std::ranges::any_of(info.cores, [](auto& core) { return core.second.name() == "Exynos-M3"; })) {
    info.features.clear();
  }
  return info;
}

} // namespace armdyno
