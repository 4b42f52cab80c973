#include "measure/placement.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace armdyno {
namespace {

using CpuSet = std::vector<int>;

constexpr int k_full_capacity = 1024; // the kernel's figure for the fastest core

// The usable CPUs of each cluster, fastest first.
std::vector<CpuSet> usable_clusters(const DeviceFacts& facts) {
  std::vector<CpuSet> clusters;
  for (auto cluster = facts.clusters.rbegin(); cluster != facts.clusters.rend(); ++cluster) {
    CpuSet cpus;
    std::ranges::copy_if(cluster->cpus, std::back_inserter(cpus),
                         [&](int cpu) { return std::ranges::contains(facts.usable_cpus, cpu); });
    if (!cpus.empty()) {
      clusters.push_back(cpus);
    }
  }
  return clusters;
}

Placement on_fastest(int threads, const DeviceFacts& facts) {
  CpuSet cpus;
  for (const auto& cluster : usable_clusters(facts)) {
    if (std::ssize(cpus) < threads) {
      cpus.append_range(cluster);
    }
  }
  std::ranges::sort(cpus);
  return {threads, cpus.size() < facts.usable_cpus.size() ? cpus : CpuSet()};
}

} // namespace

Placement every_core(const DeviceFacts& facts) {
  return {std::max<int>(std::ssize(facts.usable_cpus), 1), {}};
}

Placement fast_cores(const DeviceFacts& facts) {
  const auto clusters = usable_clusters(facts);
  const int fast = clusters.size() < 2 ? 0 : std::ssize(facts.usable_cpus) - std::ssize(clusters.back());
  return fast < 2 ? every_core(facts) : on_fastest(fast, facts);
}

std::vector<Placement> placements(const DeviceFacts& facts) {
  constexpr int every_count_up_to = 10;
  std::set<Placement> all{fast_cores(facts), {fast_cores(facts).threads, {}}, every_core(facts)};
  for (int threads = 1; threads < every_core(facts).threads; threads += threads < every_count_up_to ? 1 : threads / 3) {
    all.insert(on_fastest(threads, facts));
  }
  const auto clusters = usable_clusters(facts);
  for (size_t middle = 1; middle + 1 < clusters.size(); ++middle) {
    const auto size = static_cast<int>(clusters[middle].size());
    all.insert({size, clusters[middle]});
    if (size > 3) { // three of four may already use all of the memory's speed
      all.insert({size - 1, clusters[middle]});
    }
  }
  CpuSet slowest;
  for (auto cluster = clusters.rbegin(); clusters.size() > 1 && cluster != clusters.rend(); ++cluster) {
    for (const int cpu : *cluster) {
      slowest.insert(std::ranges::upper_bound(slowest, cpu), cpu);
      const auto threads = static_cast<int>(slowest.size());
      if (slowest.size() >= clusters.back().size() &&
          threads < std::min(every_core(facts).threads, every_count_up_to)) {
        all.insert({threads, slowest});
      }
    }
  }
  return {all.begin(), all.end()};
}

double relative_power(const Placement& placement, const DeviceFacts& facts) {
  const CpuSet& cpus = placement.cpus.empty() ? facts.usable_cpus : placement.cpus;
  double power = 0;
  int left = placement.threads;
  for (auto cluster = facts.clusters.rbegin(); cluster != facts.clusters.rend(); ++cluster) {
    const auto offered =
        std::ranges::count_if(cluster->cpus, [&](int cpu) { return std::ranges::contains(cpus, cpu); });
    const int used = std::min<int>(left, offered);
    power += used * std::pow(cluster->capacity.value_or(k_full_capacity) / double{k_full_capacity}, 2);
    left -= used;
  }
  return power + left;
}

Settings placed(Settings settings, const Placement& decode, const Placement& prefill, const DeviceFacts& facts) {
  const bool pinned = !decode.cpus.empty() || !prefill.cpus.empty();
  const auto cpus = [&](const Placement& placement) {
    return pinned && placement.cpus.empty() ? facts.usable_cpus : placement.cpus;
  };
  settings.threads = decode.threads;
  settings.batch_threads = prefill.threads;
  settings.cpus = cpus(decode);
  settings.batch_cpus = cpus(prefill);
  return settings;
}

} // namespace armdyno
