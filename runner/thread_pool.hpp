#pragma once

#include <ggml-cpu.h>

#include <memory>
#include <vector>

namespace armdyno::runner {

struct Placement {
  int threads = 1;
  std::vector<int> cpus; // empty leaves it to the kernel

  bool operator==(const Placement&) const = default;
};

struct FreeThreadPool {
  void operator()(ggml_threadpool* pool) const { ggml_threadpool_free(pool); }
};
using ThreadPool = std::unique_ptr<ggml_threadpool, FreeThreadPool>;

// As llama.cpp's own programs make one. It starts paused, and resumes when it is first given work.
ThreadPool make_thread_pool(const Placement& placement);

// Confines the calling thread to these CPUs or, given none, to those that the process started with.
void pin_this_thread(const std::vector<int>& cpus);

} // namespace armdyno::runner
