#include "util/parallel.hpp"

#include "util/interrupt.hpp"
#include "util/paths.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

namespace armdyno {

int host_threads() {
  static const int threads = std::max(1, parse_number<int>(environment("ARMDYNO_THREADS").value_or(""))
                                             .value_or(static_cast<int>(std::thread::hardware_concurrency())));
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
