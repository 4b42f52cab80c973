#include "util/interrupt.hpp"

#include "util/error.hpp"

#include <atomic>
#include <csignal>
#include <thread>
#include <unistd.h>

namespace armdyno {
namespace {

std::atomic<bool> signalled{false};
thread_local int uninterruptible_depth = 0;

void on_signal(int /*number*/) {
  if (signalled.exchange(true)) {
    _exit(static_cast<int>(ExitCode::interrupted));
  }
}

} // namespace

void install_interrupt_handlers() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    // nohup ignores SIGHUP on purpose.
    if (number != SIGHUP || inherited.sa_handler != SIG_IGN) {
      sigaction(number, &action, nullptr);
    }
  }
  // These arrive as errors from write() instead.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

bool interrupt_requested() {
  return signalled;
}

void check_interrupt() {
  if (signalled && uninterruptible_depth == 0) {
    throw Interrupted();
  }
}

void interruptible_sleep(Seconds duration) {
  for (const Stopwatch clock; clock.elapsed() < duration;) {
    check_interrupt();
    std::this_thread::sleep_for(std::min(duration - clock.elapsed(), Seconds(0.05)));
  }
}

ScopedUninterruptible::ScopedUninterruptible() {
  ++uninterruptible_depth;
}

ScopedUninterruptible::~ScopedUninterruptible() {
  --uninterruptible_depth;
}

} // namespace armdyno
