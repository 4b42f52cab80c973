#include "thread_pool.hpp"

#include <sched.h>
#include <stdexcept>

#include "system_counters.hpp"

namespace armdyno::runner {
namespace {

const std::vector<int> k_starting_cpus = allowed_cpus();

} // namespace

void pin_this_thread(const std::vector<int>& cpus) {
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int cpu : cpus.empty() ? k_starting_cpus : cpus) {
    CPU_SET(cpu, &chosen);
  }
  sched_setaffinity(0, sizeof chosen, &chosen);
}

ThreadPool make_thread_pool(const Placement& placement) {
  // An earlier pool pinned this thread, and new workers would inherit that.
  pin_this_thread({});
  auto params = ggml_threadpool_params_default(placement.threads);
  params.paused = true;
  for (const int cpu : placement.cpus) {
    if (cpu < 0 || cpu >= GGML_MAX_N_THREADS) {
      throw std::runtime_error("ggml cannot pin to so high a CPU");
    }
    params.cpumask[cpu] = true;
  }
  ThreadPool pool(ggml_threadpool_new(&params));
  if (!pool) {
    throw std::runtime_error("cannot start the threads");
  }
  return pool;
}

} // namespace armdyno::runner
