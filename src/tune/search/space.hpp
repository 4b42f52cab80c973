#pragma once

#include "measure/lab.hpp"
#include "measure/placement.hpp"
#include "tune/aim.hpp"

namespace armdyno {

// Indices into a Space.
struct Point {
  size_t setup;
  size_t decode;
  size_t prefill;

  auto operator<=>(const Point&) const = default;
};

// All that a search may pick: a setup, which is a file, a build and the settings apart from threads, with a placement
// for each phase.
class Space {
public:
  Space(const DeviceFacts& facts, const Aim& aim, const std::vector<Candidate>& setups);

  const std::vector<Candidate>& setups() const { return m_setups; }
  const std::vector<Placement>& placements() const { return m_placements; }
  // Whether the runtime has one placement for both phases.
  bool ties_phases() const { return m_ties_phases; }

  Candidate at(const Point& point) const;
  std::optional<Point> find(const Candidate& candidate) const;

  // Closes what must fail for the reason that this trial did, or miss the budget as it does.
  void close_like(const Trial& trial, const std::vector<Miss>& misses);
  bool is_open(size_t setup) const { return m_open_setups[setup]; }
  bool may_place(size_t placement) const { return m_may_pin || m_placements[placement].cpus.empty(); }

private:
  const DeviceFacts& m_facts;
  bool m_ties_phases;
  std::vector<Candidate> m_setups; // sorted
  std::vector<Placement> m_placements;
  std::vector<bool> m_open_setups;
  bool m_may_pin = true;
};

} // namespace armdyno
