#pragma once

#include "device/facts/facts.hpp"
#include "protocol/settings.hpp"

namespace armdyno {

// How many threads, and where.
struct Placement {
  int threads = 1;
  std::vector<int> cpus; // empty leaves it to the kernel

  auto operator<=>(const Placement&) const = default;
};

// One thread on each usable core that is not a little one; on every core if that leaves fewer than two.
Placement fast_cores(const DeviceFacts& facts);

// What llama.cpp does when told nothing.
Placement every_core(const DeviceFacts& facts);

// Those worth trying, by rising thread count: each count on the fewest fast clusters that hold it, each middle
// cluster alone, the slowest cores, which stay coolest, and the two above without pinning.
std::vector<Placement> placements(const DeviceFacts& facts);

// A rough guide to its heat, in units of the fastest core: a core's power goes with the square of its capacity.
double relative_power(const Placement& placement, const DeviceFacts& facts);

// `settings` with these placements. Pinning one phase pins the caller's thread, so the other is then told all cores.
Settings placed(Settings settings, const Placement& decode, const Placement& prefill, const DeviceFacts& facts);

} // namespace armdyno
