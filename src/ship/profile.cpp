#include "ship/profile.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {

constexpr int k_last_cpu = 511; // ggml's limit

std::string ShipProfile::topology() const {
  std::vector<std::string> clocks;
  const auto clock_of = [&](int cpu) -> std::string& {
    clocks.resize(std::max<size_t>(clocks.size(), cpu + 1), "-1");
    return clocks[cpu];
  };
  for (const int cpu : facts.offline_cpus) {
    clock_of(std::clamp(cpu, 0, k_last_cpu));
  }
  for (const auto& cluster : facts.clusters) {
    for (const int cpu : cluster.cpus) {
      // Desktop chips rate each core of a cluster differently, and the facts keep the first one's clock.
      const bool known = facts.arch != "x86_64" || cpu == cluster.cpus[0];
      clock_of(cpu) = known ? std::to_string(cluster.max_khz.value_or(0)) : "-1";
    }
  }
  return join(clocks, " ");
}

std::string ShipProfile::android_variant() const {
  if (!facts.android || build.arch != "arm64") {
    return {};
  }
  const auto needs = [&](const char* feature) { return std::ranges::contains(build.features, feature); };
  return needs("i8mm") ? "android_armv8.6_1" : needs("dotprod") ? "android_armv8.2_2" : "android_armv8.0_1";
}

std::vector<std::string> ShipProfile::lost_in(Runtime runtime) const {
  auto lost = armdyno::lost_in(runtime, settings);
  if (runtime == Runtime::llama_rn && build.kleidiai) {
    lost.emplace_back("KleidiAI");
  }
  return lost;
}

bool is_portable(const Knob& knob) {
  return knob.invalidates != Invalidates::threads && knob.part != Part::request;
}

Profiles ship_profiles(const SavedRun& saved) {
  // Not recommendation_of(): `tune` writes the folder before it marks the run as finished.
  auto picks = saved.run.recommendation ? saved.run.recommendation->devices : std::vector<DevicePick>();
  if (picks.empty()) {
    throw InputError(fmt::format("the run in {} recommends nothing to ship", saved.folder.string()),
                     "Tune again with a larger --max-kl or --max-ram.");
  }
  std::ranges::sort(picks, {},
                    [](auto& pick) { return std::pair(pick.peak_memory_bytes.value_or(UINT64_MAX), pick.trial); });
  Profiles profiles;
  profiles.reserve(picks.size());
  for (const auto& pick : picks) {
    profiles.push_back({saved.run.device(pick.serial).facts, find_build(pick.build), pick.settings});
  }
  return profiles;
}

bool app_uses_kleidiai(const Profiles& profiles) {
  const auto phones = std::ranges::count_if(profiles, [](auto& each) { return each.facts.android; });
  return phones > 0 && phones == std::ranges::count_if(
                                     profiles, [](auto& each) { return each.facts.android && each.build.kleidiai; });
}

} // namespace armdyno
