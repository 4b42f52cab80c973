#pragma once

#include "doctor/checks/check.hpp"
#include "results/trial.hpp"

namespace armdyno::doctor {

// An app's decode speed against ours, with the same file on the same device. What was not measured is absent.
struct Gap {
  double observed_tok_s = 0;
  std::string build;
  std::string caveat; // why our speed is absent or too low; empty if it is neither
  std::optional<double> best_tok_s;
  std::optional<double> factor;
  std::optional<double> memory_ceiling_tok_s;
  std::optional<double> compute_ceiling_tok_s;
  std::optional<double> explained_factor; // the findings' costs, multiplied
  std::optional<double> explained_share;  // of the gap, on a logarithmic scale, as factors multiply
  std::vector<std::string> explained_by;
  std::vector<std::string> unpriced; // findings that may explain more
};
ARMDYNO_DECLARE_JSON(Gap);

struct TokenWork {
  uint64_t bytes = 0;
  uint64_t weights = 0;
};

Gap explain_gap(double observed_tok_s, const Trial& best, const std::optional<Ceilings>& ceilings, TokenWork work,
                const Checks& checks);

std::string describe(const Gap& gap);

// What one round of --pin-clocks saw.
struct ClockReading {
  std::optional<double> decode_tok_s;
  std::optional<double> clock_share; // of the maximum, on the app's cores
};

enum class Pin { governor, fixed_performance_mode };
std::string name_of(Pin pin);

// `before` is the frequency check from watching alone.
Check judge_pinned_clocks(Check before, Pin pin, const std::vector<ClockReading>& free,
                          const std::vector<ClockReading>& pinned);

} // namespace armdyno::doctor
