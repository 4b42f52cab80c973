#include "device/facts/facts.hpp"

#include "util/json.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno {

ARMDYNO_DEFINE_JSON(Cluster, cpus, core, max_khz, capacity, little)
ARMDYNO_DEFINE_JSON(DeviceFacts, serial, name, model, soc, arch, android, emulated, features, clusters, usable_cpus,
                    offline_cpus, total_memory_bytes, free_memory_bytes, free_storage_bytes, builds)

bool DeviceFacts::has(std::string_view feature) const {
  return std::ranges::contains(features, feature);
}

uint64_t memory_floor_bytes(const DeviceFacts& facts) {
  return std::clamp<uint64_t>(facts.total_memory_bytes.value_or(0) / 24, 100'000'000, 300'000'000);
}

std::string describe(const DeviceFacts& facts) {
  std::vector<std::string> cores;
  for (auto cluster = facts.clusters.rbegin(); cluster != facts.clusters.rend(); ++cluster) {
    const size_t count = cluster->cpus.size();
    cores.push_back(cluster->core.empty() ? fmt::format("{} CPU{}", count, count == 1 ? "" : "s")
                                          : fmt::format("{}x {}", count, replace_all(cluster->core, "Cortex-", "")));
  }
  std::vector<std::string> parts;
  if (!cores.empty()) {
    parts.push_back(join(cores, " + "));
  }
  for (const char* feature : {"i8mm", "dotprod", "avx512", "avx2"}) {
    if (facts.has(feature)) {
      parts.emplace_back(feature);
      break;
    }
  }
  if (facts.free_memory_bytes) {
    parts.push_back(format_bytes(*facts.free_memory_bytes) + " free");
  }
  if (facts.emulated) {
    parts.emplace_back("emulated");
  }
  return parts.empty() ? facts.name : fmt::format("{} ({})", facts.name, join(parts, ", "));
}

} // namespace armdyno
