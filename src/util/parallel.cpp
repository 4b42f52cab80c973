#include "util/parallel.hpp"

#include "util/file.hpp"
#include "util/interrupt.hpp"
#include "util/paths.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <sched.h>
#include <sys/times.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace armdyno {

namespace {

// What other programs have used so far of the CPUs that this one may run on. Its ended children are not others.
Seconds cpu_time_of_others() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  const std::string table = read_file("/proc/stat");
  double ticks = 0;
  for (const std::string_view line : lines(table)) {
    const auto fields = words(line); // cpuN, user, nice, system
    const auto cpu = line.starts_with("cpu") ? parse_number<int>(fields[0].substr(3)) : std::nullopt;
    for (int field = 1; cpu && CPU_ISSET(*cpu, &allowed) && field <= 3; ++field) {
      ticks += parse_number<double>(fields.at(field)).value_or(0);
    }
  }
  tms own{};
  times(&own);
  const auto own_ticks = static_cast<double>(own.tms_utime + own.tms_stime + own.tms_cutime + own.tms_cstime);
  return Seconds((ticks - own_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

} // namespace

int host_threads() {
  static const int threads = std::max(1, parse_number<int>(environment("ARMDYNO_THREADS").value_or(""))
                                             .value_or(static_cast<int>(std::thread::hardware_concurrency())));
  return threads;
}

int unshared_threads() {
  constexpr Seconds window{0.25};
  // A program that must share its core gets half of it or so.
  constexpr double harmless_share = 0.3;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  static Stopwatch since;
  static Seconds before = cpu_time_of_others();
  static int threads = host_threads();
  if (const Seconds elapsed = since.elapsed(); elapsed >= window) {
    const Seconds now = cpu_time_of_others();
    const double free = std::thread::hardware_concurrency() - (now - std::exchange(before, now)) / elapsed;
    threads = std::clamp(static_cast<int>(free + harmless_share), 1, host_threads());
    since = {};
  }
  return threads;
}

void parallel_for(size_t count, const std::function<void(size_t)>& body, int threads) {
  std::atomic<size_t> next = 0;
  std::exception_ptr failure;
  std::once_flag failed;
  const auto work = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) {
        check_interrupt();
        body(index);
      }
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min<size_t>(threads, count)) {
      helpers.emplace_back(work);
    }
    work();
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

} // namespace armdyno
