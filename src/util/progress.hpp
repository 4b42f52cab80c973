#pragma once

#include "util/interrupt.hpp"

#include <mutex>
#include <string>
#include <string_view>

namespace armdyno {

// One line on standard error. Safe from any thread.
void note(std::string_view message);

// Shows a step's progress and time left on standard error once it has run for a second: a bar on a
// terminal, otherwise a line now and then. Safe from any thread. Does not check for interrupts.
class Progress {
public:
  Progress(std::string label, double total, double already_done = 0);
  ~Progress();

  void advance(double amount = 1);
  void set(double done);

private:
  void show();

  std::mutex m_mutex;
  std::string m_label;
  double m_total;
  double m_first;
  double m_done;
  Stopwatch m_clock;
  Seconds m_next_show{1};
  bool m_shown = false;
};

} // namespace armdyno
