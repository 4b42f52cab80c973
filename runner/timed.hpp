#pragma once

#include "clock.hpp"
#include "protocol/messages.hpp"
#include "system_counters.hpp"

namespace armdyno::runner {

// Runs work(start_ms), which returns a count of tokens, and describes what the device did meanwhile. Adds the CPUs
// that our threads ended on to `cpus`.
template <typename Work> PartUsage timed(Work work, std::set<int>& cpus) {
  const Usage before = read_usage();
  const double start = now_ms();
  const int tokens = work(start);
  const double elapsed = now_ms() - start;
  cpus.merge(cpus_in_use());
  const Usage after = read_usage();
  const double own_ms = after.own_cpu_ms - before.own_cpu_ms;
  return {tokens, elapsed, own_ms, after.all_cpu_ms - before.all_cpu_ms - own_ms,
          after.major_faults - before.major_faults};
}

} // namespace armdyno::runner
