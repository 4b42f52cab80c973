#include "model/hub/retry.hpp"

#include "model/hub/http.hpp"
#include "util/progress.hpp"
#include "util/units.hpp"

namespace armdyno {

void with_retries(const std::function<void()>& attempt, const std::function<uint64_t()>& progress) {
  constexpr int max_failures = 5;
  constexpr Seconds first_wait(0.25);
  constexpr Seconds longest_wait = std::chrono::minutes(6); // the hub counts requests over five minutes
  uint64_t furthest = progress ? progress() : 0;
  for (int failures = 1;; ++failures) {
    try {
      attempt();
      return;
    } catch (const TransientError& error) {
      if (progress && progress() > furthest) {
        furthest = progress();
        failures = 0;
      }
      if (failures == max_failures) {
        throw;
      }
      const Seconds wait = error.wait.value_or(first_wait * (1 << failures));
      if (wait > longest_wait) {
        throw SystemError(fmt::format("{}, and asks us to wait {}", error.what(), format_duration(wait)),
                          "Run it again then. With HF_TOKEN set, the hub allows more requests.");
      }
      note(fmt::format("Trying again in {}: {}", format_duration(std::max(wait, Seconds(1))), error.what()));
      interruptible_sleep(wait);
    }
  }
}

} // namespace armdyno
