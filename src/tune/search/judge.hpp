#pragma once

#include "tune/aim.hpp"
#include "tune/search/race.hpp"

namespace armdyno {

// What a tie may cost, to get higher quality or less memory.
constexpr double k_affordable_gap = 0.01;

// Applies the aim's limits and preferences to a lab's candidates.
class Judge {
public:
  Judge(Lab& lab, const Aim& aim) : m_lab(lab), m_aim(aim) {}

  bool is_faithful(const std::string& model) const;
  std::vector<Miss> misses(const Trial& trial) const;
  // Of one that has been tried.
  bool lacks_memory(const Candidate& candidate) const;
  // Nothing known so far rules it out.
  bool may_qualify(const Candidate& candidate) const;
  // Makes sure: measures its memory over a whole turn, and its quality through the device's kernels.
  bool qualifies(const Candidate& candidate);
  // What that may take, in device time.
  Seconds time_to_score() const;
  // Between two that are as fast: it has the higher quality or, failing that, needs clearly less memory.
  bool is_preferable(const Candidate& a, const Candidate& b) const;

  // The goal's speed or the inverse of memory, from all its samples so far; only ratios of it matter. Zero if unknown.
  double merit(const Candidate& candidate) const;

  // Races those that may qualify. The first of the result is the best that does, and the rest are rivals that
  // may. Empty if none qualifies.
  std::vector<Standing> choose(std::vector<Candidate> candidates, const RaceRules& rules);

private:
  std::vector<Standing> order(const std::vector<Candidate>& candidates, const RaceRules& rules);

  Lab& m_lab;
  const Aim& m_aim;
};

} // namespace armdyno
