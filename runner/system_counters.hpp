#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

namespace armdyno::runner {

// Totals since start-up; the difference of two readings describes what happened between them.
struct Usage {
  double own_cpu_ms = 0;
  double all_cpu_ms = 0; // of every process on the device, and what a hypervisor took
  long major_faults = 0;
};
Usage read_usage();

std::optional<uint64_t> available_memory_bytes();
uint64_t resident_bytes();
uint64_t peak_resident_bytes();

// This thread's mask, as the scheduler holds it. Qualcomm's kernels leave halted cores out of sched_getaffinity().
std::vector<int> allowed_cpus();

// The CPUs that this process's running threads are on now.
std::set<int> cpus_in_use();

// Counts for this thread and those started after it was made. Many kernels offer no counters.
class CacheMissCounter {
public:
  CacheMissCounter();
  ~CacheMissCounter();
  CacheMissCounter(const CacheMissCounter&) = delete;
  CacheMissCounter& operator=(const CacheMissCounter&) = delete;

  std::optional<uint64_t> read() const;

private:
  int m_fd = -1;
};

} // namespace armdyno::runner
