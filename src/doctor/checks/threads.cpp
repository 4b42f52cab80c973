#include "device/facts/kernel_text.hpp"
#include "doctor/checks/process.hpp"
#include "protocol/settings.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::doctor {
namespace {

// Every thread waits for the slowest at each step, so even a part of the work on little cores holds all back.
constexpr double k_little_share_that_matters = 0.2;
constexpr double k_starved_below = 0.75;
constexpr int k_many_fast_cores = 4;

struct Cores {
  std::vector<int> fast;
  std::vector<int> little; // empty where all are of one kind

  int count() const { return static_cast<int>(fast.size() + little.size()); }
};

Cores cores_of(const DeviceFacts& device) {
  const bool mixed = !std::ranges::all_of(device.clusters, &Cluster::little);
  Cores cores;
  for (const auto& cluster : device.clusters) {
    auto& kind = mixed && cluster.little ? cores.little : cores.fast;
    kind.append_range(cluster.cpus);
  }
  std::ranges::sort(cores.fast);
  std::ranges::sort(cores.little);
  return cores;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string use_threads(const Cores& cores) {
  return fmt::format("-t {0}  # in code: context_params.n_threads = {0};", cores.fast.size());
}

std::string use_fast_cores(const Cores& cores) {
  return fmt::format("taskset {} PROGRAM -t {}  # in an app: sched_setaffinity to CPUs {} before loading the model",
                     cpu_mask(cores.fast).substr(2), cores.fast.size(), format_cpu_list(cores.fast));
}

Check judge_count(const Activity& activity, const Cores& cores) {
  const int fast = static_cast<int>(cores.fast.size());
  const auto evidence =
      fmt::format("{} on {}{}", counted(activity.busy_threads, "busy thread"), counted(cores.count(), "core"),
                  cores.little.empty() ? "" : fmt::format(", {} of them fast", fast));
  if (activity.busy_threads > cores.count()) {
    return found("threads", Severity::error, evidence,
                 unmeasured("at every step, threads wait for one that has no core"), use_threads(cores));
  }
  if (activity.busy_threads > fast) {
    return found("threads", Severity::warning, evidence,
                 published("1.7x to 3.6x in decode with all 8 cores, on five phones", 1.7), use_threads(cores));
  }
  if (activity.busy_threads == 1 && fast >= k_many_fast_cores) {
    return found("threads", Severity::warning, evidence,
                 published("1.6x in decode against 2 threads, on one phone", 1.6), use_threads(cores));
  }
  return ruled_out("threads", evidence);
}

Check judge_workers(const Activity& activity) {
  if (activity.busy_threads > 1) {
    return ruled_out("idle-workers", fmt::format("{} threads share the work", activity.busy_threads));
  }
  const auto workers = std::ranges::count_if(activity.idle_threads, [](const std::string& name) {
    return name.contains("omp_worker") || name.contains("openmp") || name.contains("ggml");
  });
  if (workers > 0) {
    return found("idle-workers", Severity::warning,
                 "one thread does all the work, beside " + counted(workers, "idle worker"),
                 unmeasured("decode runs on one core"),
                 fmt::format("llama_set_n_threads(context, {0}, {0});  // and unset OMP_THREAD_LIMIT", workers + 1));
  }
  if (activity.idle_threads.empty()) {
    return ruled_out("idle-workers", "it has one thread and no workers");
  }
  return unknown("idle-workers",
                 fmt::format("one thread does all the work, and the names of its {} do not say if they are workers",
                             counted(activity.idle_threads.size(), "idle thread")));
}

Check judge_placement(const Activity& activity, const Cores& cores) {
  const int allowed = static_cast<int>(activity.allowed_cpus.size());
  if (allowed > 0 && allowed < std::min(activity.busy_threads, cores.count())) {
    const double factor = double(std::min(activity.busy_threads, cores.count())) / allowed;
    return found(
        "placement", Severity::error,
        fmt::format("{} busy threads are pinned to {} of the {}: CPU {}", activity.busy_threads,
                    counted(allowed, "core"), cores.count(), format_cpu_list(activity.allowed_cpus)),
        predicted(fmt::format("{:.1f}x from the cores left out, and more from threads waiting for each other", factor),
                  factor),
        use_fast_cores(cores));
  }
  std::vector<int> seen;
  double sightings = 0;
  double on_little = 0;
  for (const auto& [cpu, count] : activity.sightings) {
    seen.push_back(cpu);
    sightings += count;
    on_little += std::ranges::binary_search(cores.little, cpu) ? count : 0;
  }
  if (seen.empty() || allowed == 0) {
    return unknown("placement", "where its threads may run cannot be read");
  }
  if (cores.little.empty()) {
    return ruled_out("placement",
                     fmt::format("its threads ran on CPU {}, and there are no slower cores", format_cpu_list(seen)));
  }
  const auto evidence = fmt::format("its threads were on little cores (CPU {}) in {} of {} sightings",
                                    format_cpu_list(cores.little), on_little, sightings);
  if (on_little / sightings < k_little_share_that_matters) {
    return ruled_out("placement", evidence);
  }
  // With more threads than fast cores, this is the same loss as under "threads".
  const bool own_cause = std::cmp_less_equal(activity.busy_threads, cores.fast.size());
  return found(
      "placement", Severity::warning, evidence,
      published("1.8x in decode and 2.2x in prefill, on a Pixel 10", own_cause ? std::optional(1.8) : std::nullopt),
      use_fast_cores(cores));
}

Check judge_other_load(const Activity& activity) {
  if (!activity.others_cores) {
    return unknown("other-load", "/proc/stat cannot be read");
  }
  const double allowed = activity.allowed_cpus.size();
  const double wanted = std::min<double>(activity.busy_threads, allowed);
  const auto evidence =
      fmt::format("it got {:.1f} of the {:.0f} cores that it could use, and other programs took {:.1f}",
                  activity.own_cores, wanted, *activity.others_cores);
  if (activity.own_cores >= k_starved_below * wanted || allowed - *activity.others_cores >= k_starved_below * wanted) {
    return ruled_out("other-load", evidence);
  }
  const double factor = wanted / std::max(activity.own_cores, 0.01);
  return found("other-load", Severity::warning, evidence + "; the app is not at fault for this",
               predicted(fmt::format("{:.1f}x, from the CPU time that it missed", factor), factor),
               "top  # on the device; stop what else is busy, then measure again");
}

} // namespace

Checks judge_threads(const Activity& activity, const DeviceFacts& device) {
  const auto cores = cores_of(device);
  return {judge_count(activity, cores), judge_workers(activity), judge_placement(activity, cores),
          judge_other_load(activity)};
}

} // namespace armdyno::doctor
