#include "tune/search/race.hpp"

#include <algorithm>
#include <cmath>

namespace armdyno {
namespace {

// One sample says nothing about its own noise, so only this large a gap ends a candidate at once.
const double k_hopeless_gap = std::log(2.0);

class Race {
public:
  Race(Lab& lab, const RaceRules& rules) : m_lab(lab), m_rules(rules), m_first_block(lab.last_block() + 1) {}

  // Against the fastest of them, which comes first.
  std::vector<Standing> rank(const std::vector<Candidate>& candidates) const {
    const auto first = std::ranges::find_if(candidates, [&](auto& each) { return against(each, {each}).size() == 1; });
    if (first == candidates.end()) {
      return {};
    }
    return against(against(*first, candidates).front().candidate, candidates);
  }

  std::vector<Standing> against(const Candidate& leader, const std::vector<Candidate>& candidates) const {
    const auto leading = samples(leader);
    std::vector<Standing> standings;
    for (const auto& candidate : candidates) {
      const auto ratio = paired_speed_ratio(samples(candidate), leading, m_rules.part, m_lab.workload());
      if (ratio && !m_lab.has_failed(candidate)) {
        standings.push_back({candidate, *ratio});
      }
    }
    std::ranges::stable_sort(standings, std::greater(), [](auto& each) { return each.against_leader.mean; });
    return standings;
  }

  // Noise belongs to the device more than to a candidate, so the rivals' errors are pooled.
  std::vector<Candidate> still_open(const std::vector<Standing>& standings) const {
    double squares = 0;
    double freedom = 0;
    for (size_t rival = 1; rival < standings.size(); ++rival) {
      const LogMean& ratio = standings[rival].against_leader;
      squares += ratio.freedom * ratio.error * ratio.error;
      freedom += ratio.freedom;
    }
    // Every ratio shares the leader's noise, so they carry about half the information that they seem to.
    const double reach = freedom == 0 ? k_hopeless_gap
                                      : t_quantile(0.99, std::max(freedom / 2, standings[1].against_leader.freedom)) *
                                            std::sqrt(squares / freedom);
    std::vector<Candidate> open;
    for (const auto& standing : standings) {
      if (open.empty() || standing.against_leader.mean + std::min(reach, k_hopeless_gap) > k_worthwhile_lead) {
        open.push_back(standing.candidate);
      }
    }
    return open;
  }

private:
  std::vector<Sample> samples(const Candidate& candidate) const {
    const auto& all = m_lab.trial(candidate).samples;
    return {std::ranges::lower_bound(all, m_first_block, {}, &Sample::block), all.end()};
  }

  Lab& m_lab;
  const RaceRules& m_rules;
  int m_first_block;
};

} // namespace

std::vector<Standing> race(Lab& lab, const std::vector<Candidate>& candidates, const RaceRules& rules) {
  const Race state(lab, rules);
  const Seconds deadline = lab.used() + rules.allowance;
  std::vector<Candidate> open = candidates;
  for (int block = 1; block <= rules.most_blocks; ++block) {
    const Seconds start = lab.used();
    const auto before = static_cast<double>(open.size());
    if (rules.part == Part::request) {
      lab.replay_block(open, rules.stretch, Phase::search);
    } else {
      lab.run_block(open, [&](auto&) { return rules.probe; }, Phase::search);
    }
    if (block < rules.least_blocks) {
      continue;
    }
    open = state.still_open(state.rank(open));
    const Seconds next_block = (lab.used() - start) * static_cast<double>(open.size()) / before;
    if (open.size() <= 1 || lab.used() + next_block > deadline) {
      break;
    }
  }
  if (open.empty()) {
    return state.rank(candidates);
  }
  // One that was given up may look ahead over the few blocks that it ran, but the leader has more behind it.
  auto standings = state.against(open.front(), candidates);
  std::ranges::stable_partition(standings, [&](auto& each) { return each.candidate == open.front(); });
  return standings;
}

} // namespace armdyno
