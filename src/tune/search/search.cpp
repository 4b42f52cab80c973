#include "tune/search/search.hpp"

#include "tune/search/explorer.hpp"
#include "tune/search/variations.hpp"

#include <algorithm>

namespace armdyno {
namespace {

// How far heat might change the order of two files or builds.
constexpr double k_rival_reach = 1.05;
constexpr size_t k_most_rivals = 2;

bool is_searched(const Knob& knob) {
  return knob.part != Part::request;
}

// Memory has next to no noise, so one look at each setting decides.
std::vector<Candidate> leanest(Lab& lab, Judge& judge, const Aim& aim, std::vector<Candidate> candidates) {
  const auto keep_leanest = [&] {
    candidates = by_merit(candidates, judge);
    const double best = candidates.empty() ? 0 : judge.merit(candidates[0]);
    std::erase_if(candidates, [&](auto& each) { return judge.merit(each) * k_memory_noise < best; });
  };
  keep_leanest();
  for (const Invalidates level : {Invalidates::context, Invalidates::model}) {
    if (!candidates.empty() && !aim.quick) {
      auto varied = variations(candidates[0], lab, aim, [&](const Knob& knob) { return knob.invalidates == level; });
      std::erase_if(varied, [&](auto& each) { return !judge.may_qualify(each); });
      lab.run_block(varied, [&](auto&) { return lab.full_prompt_probe(); }, Phase::search);
      candidates.append_range(varied);
      keep_leanest();
    }
  }
  return candidates;
}

std::vector<Candidate> setups_for(Lab& lab, Judge& judge, const Aim& aim, const std::vector<Candidate>& surveyed) {
  if (aim.goal == Goal::memory) {
    return leanest(lab, judge, aim, surveyed);
  }
  std::vector<Candidate> setups = by_merit(surveyed, judge);
  for (const Candidate& start : aim.quick ? std::vector<Candidate>() : setups) {
    setups.append_range(variations(start, lab, aim, is_searched));
  }
  std::erase_if(setups, [&](auto& each) { return !judge.may_qualify(each); });
  return setups;
}

class Search {
public:
  Search(Lab& lab, Judge& judge, const Aim& aim, const std::vector<Candidate>& setups)
      : m_judge(judge), m_explorer(lab, aim, setups, [&judge](const Trial& trial) { return judge.misses(trial); }) {}

  std::optional<Finalists> run(Seconds deadline) {
    while (true) {
      m_explorer.explore(deadline - m_judge.time_to_score());
      const auto pick = preferred();
      if (!pick) {
        return std::nullopt;
      }
      const Candidate winner = m_space.at(*pick);
      if (m_judge.qualifies(winner)) {
        return Finalists{winner, rivals(*pick), cooler(*pick), m_explorer.expected_turns_per_s(*pick)};
      }
      m_explorer.note_outcome(winner);
    }
  }

private:
  // The best, or one that is as good as ties with it and that the judge likes more.
  std::optional<Point> preferred() const {
    const Forecast now = m_explorer.expected();
    auto pick = now.best();
    const double least_s = pick ? now.seconds(*pick) : 0;
    for (size_t setup = 0; pick && setup < m_space.setups().size(); ++setup) {
      const Point other{setup, pick->decode, pick->prefill};
      const Candidate challenger = m_explorer.last_tried(other);
      const Candidate holder = m_explorer.last_tried(*pick);
      const bool is_close = m_space.is_open(setup) && now.seconds(other) < (1 + k_affordable_gap) * least_s;
      if (is_close && (m_judge.is_preferable(challenger, holder) ||
                       (now.seconds(other) < now.seconds(*pick) && !m_judge.is_preferable(holder, challenger)))) {
        pick = other;
      }
    }
    return pick;
  }

  // Those within reach of the pick by this measure of time, the best first.
  std::vector<Candidate> within(double reach, const Point& pick, std::vector<Point> others,
                                const std::function<double(const Point&)>& seconds) const {
    std::erase_if(others, [&](auto& each) { return each == pick || seconds(each) > reach * seconds(pick); });
    std::ranges::stable_sort(others, {}, seconds);
    std::vector<Candidate> candidates;
    std::ranges::transform(others, std::back_inserter(candidates), [&](auto& each) { return m_space.at(each); });
    return candidates;
  }

  std::vector<Candidate> rivals(const Point& pick) const {
    std::vector<Point> others;
    for (size_t setup = 0; setup < m_space.setups().size(); ++setup) {
      if (m_space.is_open(setup) && m_space.setups()[setup].settings == m_space.setups()[pick.setup].settings) {
        others.push_back({setup, pick.decode, pick.prefill});
      }
    }
    const Forecast now = m_explorer.expected();
    auto close = within(k_rival_reach, pick, others, [&](const Point& each) { return now.seconds(each); });
    close.resize(std::min(close.size(), k_most_rivals));
    return close;
  }

  // Those that would win if the device were throttling as hard as it may.
  std::vector<Candidate> cooler(const Point& pick) const {
    const Forecast burst = m_explorer.burst();
    std::vector<Point> others;
    for (size_t decode = 0; decode < m_space.placements().size(); ++decode) {
      for (size_t prefill = 0; prefill < m_space.placements().size(); ++prefill) {
        const Point point{pick.setup, decode, prefill};
        if (m_space.may_place(decode) && m_space.may_place(prefill) && (decode == prefill || !m_space.ties_phases()) &&
            burst.seconds(point) < k_heat_reach * burst.seconds(pick)) {
          others.push_back(point);
        }
      }
    }
    return within(1 - k_affordable_gap, pick, others,
                  [&](const Point& each) { return m_explorer.heat().throttled_s(burst, each); });
  }

  Judge& m_judge;
  Explorer m_explorer;
  const Space& m_space = m_explorer.space();
};

} // namespace

void search_on_stand_in(Lab& lab, const Aim& aim, Seconds deadline) {
  const auto starts = starting_candidates(lab, aim, aim.stand_in.value());
  lab.cool_down(aim.budget / 10);
  lab.run_block({starts.front()}, [&](auto&) { return lab.short_probe(Part::turn); }, Phase::search);
  if (!lab.has_speeds()) {
    return;
  }
  std::vector<Candidate> setups;
  for (const Candidate& start : starts) {
    setups.append_range(variations(start, lab, aim, is_searched));
  }
  Explorer(lab, aim, setups, [](const Trial&) { return std::vector<Miss>(); }).explore(deadline);
}

std::optional<Finalists> search(Lab& lab, Judge& judge, const Aim& aim, const std::vector<Candidate>& surveyed,
                                Seconds deadline) {
  // For the least memory, the leanest setups are all that is searched, and they may all turn out not to qualify.
  for (auto setups = setups_for(lab, judge, aim, surveyed); !setups.empty();) {
    if (auto finalists = Search(lab, judge, aim, setups).run(deadline)) {
      return finalists;
    }
    auto next = setups_for(lab, judge, aim, surveyed);
    setups = next == setups ? std::vector<Candidate>() : std::move(next);
  }
  return std::nullopt;
}

} // namespace armdyno
