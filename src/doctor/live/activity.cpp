#include "doctor/live/activity.hpp"

#include <algorithm>

namespace armdyno::doctor {
namespace {

// Busy is judged against the busiest thread, not the clock, so that other load does not hide workers.
constexpr double k_share_of_busiest = 0.15;
constexpr double k_least_working_cores = 0.25;

std::set<int> find_busy_threads(const std::vector<ProcessSnapshot>& snapshots) {
  std::map<int, double> used;
  double most = 1;
  for (const auto& [id, thread] : snapshots.back().threads) {
    const auto before = snapshots.front().threads.find(id);
    used[id] = thread.stat.ticks - (before == snapshots.front().threads.end() ? 0 : before->second.stat.ticks);
    most = std::max(most, used[id]);
  }
  std::set<int> busy;
  for (const auto& [id, ticks] : used) {
    if (ticks >= k_share_of_busiest * most) {
      busy.insert(id);
    }
  }
  return busy;
}

// Without a thread pool, ggml starts new workers for every token. Only their state shows that those are busy.
bool is_passing_worker(const std::vector<ProcessSnapshot>& snapshots, int id, const ThreadSnapshot& thread) {
  return thread.stat.runnable && !(snapshots.front().threads.contains(id) && snapshots.back().threads.contains(id));
}

// Of the number of threads in each snapshot that `counts(id, thread)`.
template <typename Counts> int median_count(const std::vector<ProcessSnapshot>& snapshots, const Counts& counts) {
  std::vector<int> numbers;
  numbers.reserve(snapshots.size());
  for (const auto& snapshot : snapshots) {
    numbers.push_back(
        std::ranges::count_if(snapshot.threads, [&](auto& each) { return counts(each.first, each.second); }));
  }
  std::ranges::sort(numbers);
  return numbers[(numbers.size() - 1) / 2];
}

void follow_threads(const std::vector<ProcessSnapshot>& snapshots, const std::set<int>& busy, Activity& activity) {
  std::set<int> allowed;
  std::map<int, int> readings;
  for (const auto& snapshot : snapshots) {
    for (const auto& [id, thread] : snapshot.threads) {
      if (!busy.contains(id) && !is_passing_worker(snapshots, id, thread)) {
        continue;
      }
      const int cpu = thread.stat.cpu;
      ++activity.sightings[cpu];
      allowed.insert(thread.allowed_cpus.begin(), thread.allowed_cpus.end());
      if (const auto clock = snapshot.device.clock_khz.find(cpu); clock != snapshot.device.clock_khz.end()) {
        auto& mean = activity.mean_clock_khz[cpu];
        mean += (clock->second - mean) / ++readings[cpu];
      }
    }
  }
  activity.allowed_cpus.assign(allowed.begin(), allowed.end());
}

std::optional<double> ticks_on(const std::vector<int>& cpus, const ProcessSnapshot& first,
                               const ProcessSnapshot& last) {
  std::optional<double> ticks;
  for (const int cpu : cpus) {
    if (first.busy_ticks.contains(cpu) && last.busy_ticks.contains(cpu)) {
      ticks = ticks.value_or(0) + last.busy_ticks.at(cpu) - first.busy_ticks.at(cpu);
    }
  }
  return ticks;
}

} // namespace

Activity summarize(const std::vector<ProcessSnapshot>& snapshots) {
  const auto& first = snapshots.front();
  const auto& last = snapshots.back();
  const double seconds = std::max(last.time_s - first.time_s, 1 / k_ticks_per_second);
  const auto busy = find_busy_threads(snapshots);
  const int runnable = median_count(snapshots, [](int, auto& thread) { return thread.stat.runnable; });

  Activity activity;
  activity.own_cores = (last.process.ticks - first.process.ticks) / k_ticks_per_second / seconds;
  activity.working = activity.own_cores >= k_least_working_cores || runnable > 0;
  activity.busy_threads = std::max(static_cast<int>(busy.size()), median_count(snapshots, [&](int id, auto& thread) {
                                     return busy.contains(id) || is_passing_worker(snapshots, id, thread);
                                   }));
  activity.major_faults_per_s = (last.process.major_faults - first.process.major_faults) / seconds;
  for (const auto& [id, thread] : last.threads) {
    if (!busy.contains(id) && first.threads.contains(id)) {
      activity.idle_threads.push_back(thread.stat.name);
    }
  }
  follow_threads(snapshots, busy, activity);
  if (const auto ticks = ticks_on(activity.allowed_cpus, first, last)) {
    activity.others_cores = std::max(*ticks / k_ticks_per_second / seconds - activity.own_cores, 0.0);
  }
  return activity;
}

} // namespace armdyno::doctor
