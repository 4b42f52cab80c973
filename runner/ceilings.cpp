#include "multiply_rate.hpp"
#include "operations.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

namespace armdyno::runner {
namespace {

constexpr size_t k_page_bytes = 4096;
constexpr double k_window_ms = 40;
constexpr int k_windows = 3;

// Billions of units a second in the best of a few windows, with one thread on each CPU calling `step` (which
// returns its units) as often as it can. So a little core adds its part and holds no big one back.
template <typename Step> double best_rate(const std::vector<int>& cpus, Step step) {
  double best = 0;
  for (int window = 0; window < k_windows; ++window) {
    std::atomic<uint64_t> units = 0;
    std::vector<std::thread> threads;
    threads.reserve(cpus.size());
    const double start = now_ms();
    for (const int cpu : cpus) {
      threads.emplace_back([&, cpu] {
        pin_this_thread({cpu});
        while (now_ms() - start < k_window_ms) {
          units += step();
        }
      });
    }
    for (auto& thread : threads) {
      thread.join();
    }
    best = std::max(best, static_cast<double>(units) / (now_ms() - start) / 1e6);
  }
  return best;
}

} // namespace

Ceilings answer(const MeasureCeilings& question) {
  const auto& [wanted, cpus, fast_cpus] = question;
  const size_t chunk = std::clamp<size_t>(wanted / cpus.size() / k_page_bytes, 1, 256) * k_page_bytes;
  const size_t chunks = wanted / chunk + 1;
  const std::vector<char> memory(chunks * chunk + k_page_bytes, 1);
  const char* aligned = memory.data() + k_page_bytes - reinterpret_cast<uintptr_t>(memory.data()) % k_page_bytes;
  std::atomic<size_t> next = 0;
  const auto read_chunk = [&] {
    read_memory(aligned + next++ % chunks * chunk, chunk);
    return chunk;
  };
  // On a phone, little cores can take more from the memory system than they add.
  const double fast_rate = fast_cpus.empty() ? 0 : best_rate(fast_cpus, read_chunk);
  return {std::max(fast_rate, best_rate(cpus, read_chunk)),
          best_rate(cpus, [] { return multiply_in_registers(20'000); })};
}

} // namespace armdyno::runner
