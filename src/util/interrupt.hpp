#pragma once

#include <chrono>

namespace armdyno {

using Seconds = std::chrono::duration<double>;

// After this, SIGINT, SIGTERM and SIGHUP only set a flag; a second signal ends the process at once.
void install_interrupt_handlers();

bool interrupt_requested();

// Throws Interrupted if a signal has arrived. Long loops call this; util's own waits do too.
void check_interrupt();

void interruptible_sleep(Seconds duration);

// While one is alive, check_interrupt() on this thread does not throw, so that clean-up can finish.
class ScopedUninterruptible {
public:
  ScopedUninterruptible();
  ~ScopedUninterruptible();
  ScopedUninterruptible(const ScopedUninterruptible&) = delete;
  ScopedUninterruptible& operator=(const ScopedUninterruptible&) = delete;
};

class Stopwatch {
public:
  Seconds elapsed() const { return std::chrono::steady_clock::now() - m_start; }

private:
  std::chrono::steady_clock::time_point m_start = std::chrono::steady_clock::now();
};

} // namespace armdyno
