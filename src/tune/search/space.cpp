#include "tune/search/space.hpp"

#include <algorithm>

namespace armdyno {
namespace {

Candidate setup_of(Candidate candidate) {
  candidate.settings =
      only(candidate.settings, [](const Knob& knob) { return knob.invalidates != Invalidates::threads; });
  return candidate;
}

bool needs_as_much_memory(const Candidate& a, const Candidate& b) {
  const Settings& ours = a.settings;
  const Settings& theirs = b.settings;
  return a.model == b.model && a.build == b.build && ours.speculation == theirs.speculation &&
         ours.kv_type <= theirs.kv_type && ours.ubatch >= theirs.ubatch &&
         ours.flash_attention <= theirs.flash_attention && ours.mmap >= theirs.mmap && ours.repack >= theirs.repack;
}

} // namespace

std::vector<Placement> placements_for(const Aim& aim, const DeviceFacts& facts) {
  std::set<Placement> distinct;
  for (const Placement& each : placements(facts)) {
    distinct.insert(aim.takes(&Settings::cpus) ? each : Placement{each.threads});
  }
  return {distinct.begin(), distinct.end()};
}

Space::Space(const DeviceFacts& facts, const Aim& aim, const std::vector<Candidate>& setups,
             const std::vector<Candidate>& others)
    : m_facts(facts), m_ties_phases(!aim.takes(&Settings::batch_threads)), m_placements(placements_for(aim, facts)) {
  std::map<Candidate, bool> is_open;
  for (const Candidate& each : setups) {
    is_open.emplace(setup_of(each), true);
  }
  for (const Candidate& each : others) {
    is_open.emplace(setup_of(each), false);
  }
  for (const auto& [setup, open] : is_open) {
    m_setups.push_back(setup);
    m_open_setups.push_back(open);
  }
}

Candidate Space::at(const Point& point) const {
  Candidate candidate = m_setups[point.setup];
  candidate.settings = placed(candidate.settings, m_placements[point.decode], m_placements[point.prefill], m_facts);
  return candidate;
}

std::optional<Point> Space::find(const Candidate& candidate) const {
  const auto index_of = [&](int threads, const std::vector<int>& cpus) -> size_t {
    const Placement placement{threads, cpus == m_facts.usable_cpus ? std::vector<int>() : cpus};
    return std::ranges::find(m_placements, placement) - m_placements.begin();
  };
  const Settings& settings = candidate.settings;
  const Point point{static_cast<size_t>(std::ranges::lower_bound(m_setups, setup_of(candidate)) - m_setups.begin()),
                    index_of(settings.threads, settings.cpus), index_of(settings.batch_threads, settings.batch_cpus)};
  const bool exists = point.setup < m_setups.size() && std::max(point.decode, point.prefill) < m_placements.size();
  return exists && at(point) == candidate ? std::optional(point) : std::nullopt;
}

void Space::learn_from(const Trial& trial, const std::vector<Miss>& misses) {
  const Candidate candidate{trial.model, trial.build, trial.settings};
  const auto point = find(candidate);
  if (!trial.failure && misses.empty()) {
    if (point) {
      m_working_setups.insert(point->setup);
      m_working_placements.insert({point->decode, point->prefill});
    }
    return;
  }
  if (trial.failure && !trial.samples.empty() && trial.samples.back().discarded == Flaw::misplaced) {
    m_may_pin = false;
    return;
  }
  const bool lacks_memory =
      trial.failure ? trial.failure->kind == FailureKind::no_memory : misses[0].limit == Limit::memory;
  const bool blames_kernels = trial.failure ? trial.failure->is_lasting() : !lacks_memory;
  if (point && !lacks_memory && !blames_kernels && blame_placements(*point)) {
    return;
  }
  const Candidate bad = setup_of(candidate);
  for (size_t index = 0; index < m_setups.size(); ++index) {
    const Candidate& other = m_setups[index];
    if (other == bad || (lacks_memory && needs_as_much_memory(other, bad)) ||
        (blames_kernels && other.kernels() == bad.kernels())) {
      m_open_setups[index] = false;
    }
  }
}

// One that has never worked is closed at once if the setup has worked, and otherwise when it fails with a second.
bool Space::blame_placements(const Point& failed) {
  bool is_explained = false;
  for (const size_t placement : std::set{failed.decode, failed.prefill}) {
    if (!m_working_placements.contains(placement) && !m_working_placements.empty()) {
      is_explained |= m_working_setups.contains(failed.setup);
      if (is_explained || !m_suspect_placements.insert(placement).second) {
        m_closed_placements.insert(placement);
      }
    }
  }
  return is_explained;
}

bool Space::may_place(size_t placement) const {
  return !m_closed_placements.contains(placement) && (m_may_pin || m_placements[placement].cpus.empty());
}

} // namespace armdyno
