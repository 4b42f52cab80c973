#pragma once

#include "util/interrupt.hpp"

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace armdyno {

// One line on standard error. Safe from any thread.
void note(std::string_view message);

// How far a step has come since it began or resumed.
struct Pace {
  double done = 0;
  double to_do = 0;
  int advances = 0;
  Seconds last_advance{0};
  Seconds now{0};
};

// Empty while too little is done to tell, and once the step has stalled or overrun the estimate.
std::optional<Seconds> time_left(const Pace& pace);

// Shows a step's progress and time left on standard error once it has run for a second: a bar on a terminal,
// otherwise a line now and then. It keeps itself up to date. Safe from any thread. Does not check for interrupts.
class Progress {
public:
  Progress(std::string label, double total, double already_done = 0);
  ~Progress();

  void advance(double amount = 1);
  void set(double done);

private:
  class Display;
  std::unique_ptr<Display> m_display;
};

} // namespace armdyno
