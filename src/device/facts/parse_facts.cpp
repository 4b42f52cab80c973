#include "device/builds.hpp"
#include "device/facts/cpuinfo.hpp"
#include "device/facts/kernel_text.hpp"
#include "device/facts/survey.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <tuple>

namespace armdyno {
namespace {

std::string first_known(std::initializer_list<std::string_view> candidates) {
  const auto* found = std::ranges::find_if(candidates, [](auto text) { return !text.empty(); });
  return found == candidates.end() ? "" : printable(*found);
}

std::optional<int> positive_number(std::string_view text) {
  const auto number = parse_number<int>(text);
  return number > 0 ? number : std::nullopt;
}

// Android's list of ABIs outranks the CPU: a 64-bit chip may run a 32-bit system.
std::string arch_of(std::string_view abis, const CpuInfo& info) {
  const auto listed = split(abis, ',');
  for (const auto& [abi, arch] : {std::pair{"x86_64", "x86_64"},
                                  {"x86", "x86"},
                                  {"arm64-v8a", "arm64"},
                                  {"armeabi-v7a", "arm"},
                                  {"armeabi", "arm"}}) {
    if (std::ranges::contains(listed, abi)) {
      return arch;
    }
  }
  return info.arch;
}

bool is_emulated(const DeviceFiles& survey, const std::string& arch) {
  const auto getprop = file_text(survey, "/commands/getprop");
  const auto hardware = android_property(getprop, "ro.hardware");
  const bool translated = arch.starts_with("arm") && file_text(survey, "/commands/machine") == "x86_64";
  return translated || android_property(getprop, "ro.kernel.qemu") == "1" ||
         android_property(getprop, "ro.boot.qemu") == "1" || hardware == "ranchu" || hardware == "goldfish" ||
         hardware.starts_with("cutf");
}

bool same_speed(const Cluster& a, const Cluster& b, const CpuInfo& info) {
  if (!a.max_khz || !b.max_khz) {
    return a.capacity == b.capacity;
  }
  // Desktop chips rate each of their equal cores a little differently.
  const double tolerance = info.arch == "x86_64" ? 0.12 : 0;
  return std::abs(*a.max_khz - *b.max_khz) <= tolerance * *a.max_khz;
}

std::vector<Cluster> find_clusters(const DeviceFiles& survey, const CpuInfo& info) {
  std::vector<Cluster> clusters;
  for (const auto& entry : info.cores) {
    const int cpu = entry.first;
    const CoreKind kind = entry.second;
    const Cluster own{.cpus = {cpu},
                      .core = kind.name(),
                      .max_khz = positive_number(file_text(survey, cpu_path(cpu, "cpufreq/cpuinfo_max_freq"))),
                      .capacity = positive_number(file_text(survey, cpu_path(cpu, "cpu_capacity"))),
                      .little = kind.little()};
    const auto same = std::ranges::find_if(clusters, [&](const Cluster& cluster) {
      return info.cores.at(cluster.cpus[0]) == kind && same_speed(cluster, own, info);
    });
    if (same == clusters.end()) {
      clusters.push_back(own);
    } else {
      same->cpus.push_back(cpu);
    }
  }
  // Where nothing else is known, the numbering stands: nearly every chip starts with its slowest cores.
  const bool capacities = std::ranges::all_of(clusters, [](auto& each) { return each.capacity.has_value(); });
  const bool clocks = std::ranges::all_of(clusters, [](auto& each) { return each.max_khz.has_value(); });
  std::ranges::sort(clusters, {}, [&](const Cluster& each) {
    return std::tuple(!each.little, capacities ? *each.capacity : 0, clocks ? *each.max_khz : 0, each.cpus[0]);
  });
  return clusters;
}

// Not sched_getaffinity, from which Qualcomm's kernels hide cores that are halted for the moment.
std::vector<int> find_usable_cpus(const DeviceFiles& survey, const CpuInfo& info) {
  const auto online = parse_cpu_list(file_text(survey, "/sys/devices/system/cpu/online"));
  const auto allowed = parse_cpu_list(field(file_text(survey, "/proc/self/status"), "Cpus_allowed_list"));
  std::vector<int> usable;
  std::ranges::transform(info.cores, std::back_inserter(usable), [](auto& core) { return core.first; });
  for (const auto* limit : {&online, &allowed}) {
    std::vector<int> within;
    std::ranges::set_intersection(usable, *limit, std::back_inserter(within));
    if (!within.empty()) {
      usable = within;
    }
  }
  return usable;
}

std::string phone_name(std::string_view getprop) {
  const auto maker = android_property(getprop, "ro.product.manufacturer");
  auto name =
      first_known({android_property(getprop, "ro.product.marketname"), android_property(getprop, "ro.product.model")});
  return name.empty() || lowercase(name).contains(lowercase(maker)) ? name : printable(maker) + " " + name;
}

} // namespace

DeviceFacts parse_facts(const DeviceFiles& survey) {
  const auto cpuinfo = file_text(survey, "/proc/cpuinfo");
  const auto getprop = file_text(survey, "/commands/getprop");
  const auto abis = android_property(getprop, "ro.product.cpu.abilist");
  const CpuInfo info = parse_cpuinfo(cpuinfo);

  DeviceFacts facts;
  facts.android = !abis.empty();
  facts.arch = arch_of(abis, info);
  facts.emulated = is_emulated(survey, facts.arch);
  // Every Raspberry Pi, the only device with a Model line, calls its chip BCM2835.
  const auto board = field(cpuinfo, "Model");
  facts.soc = first_known({android_property(getprop, "ro.soc.model"), board.empty() ? field(cpuinfo, "Hardware") : "",
                           android_property(getprop, "ro.board.platform")});
  facts.name = first_known(
      {phone_name(getprop), board, facts.soc, field(cpuinfo, "model name"), "Unnamed " + facts.arch + " device"});
  facts.model = printable(android_property(getprop, "ro.product.model"));
  facts.features = info.features;
  facts.clusters = find_clusters(survey, info);
  facts.usable_cpus = find_usable_cpus(survey, info);
  std::ranges::copy_if(parse_cpu_list(file_text(survey, "/sys/devices/system/cpu/present")),
                       std::back_inserter(facts.offline_cpus), [&](int cpu) { return !info.cores.contains(cpu); });
  facts.total_memory_bytes = kilobyte_field(file_text(survey, "/proc/meminfo"), "MemTotal");
  facts.free_memory_bytes = available_memory_bytes(survey);
  if (const auto storage = parse_storage(file_text(survey, "/commands/storage"))) {
    facts.free_storage_bytes = storage->free_bytes;
  }
  facts.builds = runnable_builds(facts, Flags::usual);
  return facts;
}

} // namespace armdyno
