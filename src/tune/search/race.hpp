#pragma once

#include "measure/lab.hpp"

namespace armdyno {

// A rival is given up once it is unlikely to beat the leader by this much.
constexpr double k_worthwhile_lead = 0.01;
// As a ratio. The search may give up less than this on purpose, for the sake of heat.
constexpr double k_large_lead = 1.1;

struct RaceRules {
  Part part = Part::turn;
  Probe probe;
  Stretch stretch; // in its place, for Part::request
  Seconds allowance{60};
  int least_blocks = 1; // that all of them run, whatever the allowance
  int most_blocks = 100;
};

struct Standing {
  Candidate candidate;
  LogMean against_leader; // its speed as a multiple of the leader's
};

// Samples the candidates in blocks, giving up on each as soon as it cannot matter, so that the time goes to close
// contenders. Returns the leader and then the others, fastest first; those that failed are left out.
std::vector<Standing> race(Lab& lab, const std::vector<Candidate>& candidates, const RaceRules& rules);

} // namespace armdyno
