#pragma once

#include "report/view.hpp"

namespace armdyno::report {

// Null unless the run finished with one: only then is there a model.gguf.
const Recommendation* final_recommendation(const Run& run);

// Measured afresh at full length, not only screened.
bool is_finalist(const Trial& trial);

bool misses(const Trial& trial, Limit limit);

// What the run's goal compares; more is faster.
struct Pace {
  double value = 0;
  std::optional<Interval> interval;
};

// One device's part of a run, which must outlive it.
struct Standings {
  Standings(const Run& whole_run, const DeviceResult& result);

  const Run& run;
  const DeviceResult& device;
  const DevicePick* pick = nullptr;
  const Trial* winner = nullptr;   // the pick's trial
  std::vector<const Trial*> valid; // those that ran well: the winner, other finalists, the rest; each fastest first
  std::vector<const Trial*> best;  // the first of `valid` for each file

  std::string name() const;
  bool timed() const { return !device.facts.emulated; }
  const Trial* best_of(std::string_view file) const;
  std::optional<double> kl(const Trial& trial) const;
  bool ties_with_winner(const Trial& trial) const;
  Tone tone(const Trial& trial) const;
  // What tells a trial from the others: its build, how its settings differ, and whether it was only screened.
  std::string detail(const Trial& trial) const;

  std::optional<Pace> pace(const Trial& trial) const;
  std::string pace_unit() const;
  // As in "1.5x as fast in a chat turn" or "a tie in decode". Empty unless both were timed.
  std::string winner_against(const Trial& other) const;
};

} // namespace armdyno::report
