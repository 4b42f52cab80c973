#pragma once

#include "measure/lab.hpp"
#include "measure/placement.hpp"
#include "tune/aim.hpp"

#include <set>

namespace armdyno {

// Those worth trying that the runtime can be given.
std::vector<Placement> placements_for(const Aim& aim, const DeviceFacts& facts);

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
  // The setups of `others` are closed from the start: they are there for what their samples tell.
  Space(const DeviceFacts& facts, const Aim& aim, const std::vector<Candidate>& setups,
        const std::vector<Candidate>& others = {});

  const std::vector<Candidate>& setups() const { return m_setups; }
  const std::vector<Placement>& placements() const { return m_placements; }
  // Whether the runtime has one placement for both phases.
  bool ties_phases() const { return m_ties_phases; }

  Candidate at(const Point& point) const;
  std::optional<Point> find(const Candidate& candidate) const;

  // If the trial failed or misses the budget, closes what would for the same reason.
  void learn_from(const Trial& trial, const std::vector<Miss>& misses);
  bool is_open(size_t setup) const { return m_open_setups[setup]; }
  bool may_place(size_t placement) const;

private:
  // Returns whether that clears the setup.
  bool blame_placements(const Point& failed);

  const DeviceFacts& m_facts;
  bool m_ties_phases;
  std::vector<Candidate> m_setups; // sorted
  std::vector<Placement> m_placements;
  std::vector<bool> m_open_setups;
  std::set<size_t> m_working_setups, m_working_placements, m_suspect_placements, m_closed_placements;
  bool m_may_pin = true;
};

} // namespace armdyno
