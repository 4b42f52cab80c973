#include "tune/search/search.hpp"

#include "tune/search/heat.hpp"
#include "tune/search/variations.hpp"

#include <algorithm>
#include <cmath>

namespace armdyno {
namespace {

// Plain Thompson sampling spends too much on the leader, for a search that is judged only by its last pick.
constexpr double k_boldness = 2;
constexpr int k_points_per_load = 3;
constexpr int k_points_per_whole_prompt = 3;
constexpr double k_most_repeats = 6;
// The search ends early once its pick is expected to be this close to the best.
constexpr double k_harmless_regret = 0.001;
constexpr double k_harmless_quick_regret = 0.005;
constexpr int k_draws_for_regret = 16;
constexpr int k_loads_between_checks = 4;
constexpr int k_most_quick_loads = 12;
// How much heat might change the order of two files or builds, and that of two thread counts.
constexpr double k_rival_reach = 1.05;
constexpr double k_cooler_reach = 1.2;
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
      candidates.insert(candidates.end(), varied.begin(), varied.end());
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
    std::ranges::copy(variations(start, lab, aim, is_searched), std::back_inserter(setups));
  }
  std::erase_if(setups, [&](auto& each) { return !judge.may_qualify(each); });
  return setups;
}

// The phase that the goal leaves out still settles its own threads.
Work work_for(Part goal, const Workload& workload) {
  constexpr double left_out = 1e-3;
  return {workload.new_tokens() * (goal == Part::decode ? left_out : 1),
          workload.generate_tokens * (goal == Part::prefill ? left_out : 1)};
}

class Search {
public:
  Search(Lab& lab, Judge& judge, const Aim& aim, const std::vector<Candidate>& setups)
      : m_lab(lab), m_judge(judge), m_aim(aim), m_space(lab.facts(), aim, setups),
        m_work(work_for(aim.part(), lab.workload())), m_prefill(m_space, Part::prefill, lab.workload()),
        m_decode(m_space, Part::decode, lab.workload()) {
    learn_from_the_past();
  }

  std::optional<Finalists> run(Seconds deadline) {
    for (int loads = 0;;) {
      for (; m_lab.used() + m_judge.time_to_score() < deadline && !is_done(loads); ++loads) {
        sample_on_one_load();
        m_heat.reckon(expected());
      }
      const auto pick = preferred();
      if (!pick) {
        return std::nullopt;
      }
      const Candidate winner = m_space.at(*pick);
      if (m_judge.qualifies(winner)) {
        return Finalists{winner, rivals(*pick), cooler(*pick), expected_turns_per_s(*pick)};
      }
      note_outcome(winner);
    }
  }

private:
  Forecast expected() const { return m_heat.sustained({m_space, m_work, m_prefill.expected(), m_decode.expected()}); }
  Forecast draw(double boldness) {
    return m_heat.sustained({m_space, m_work, m_prefill.draw(m_random, boldness), m_decode.draw(m_random, boldness)});
  }

  double expected_turns_per_s(const Point& point) const {
    const Forecast turn{m_space, work_for(Part::turn, m_lab.workload()), m_prefill.expected(), m_decode.expected()};
    return 1 / turn.seconds(point);
  }

  void learn(const Point& point, const Sample& sample) {
    m_prefill.learn(point, sample);
    m_decode.learn(point, sample);
    m_heat.learn(point, sample);
    m_last_tried[point.setup] = point;
  }

  void note_outcome(const Candidate& tried) {
    const Trial& trial = m_lab.trial(tried);
    m_space.learn_from(trial, m_judge.misses(trial));
  }

  void learn_from_the_past() {
    std::multimap<double, std::pair<Point, Sample>> by_time;
    for (const Trial& trial : m_lab.trials()) {
      const Candidate candidate{trial.model, trial.build, trial.settings};
      note_outcome(candidate);
      const auto point = m_space.find(candidate);
      for (const Sample& sample : trial.samples) {
        if (point && !sample.request) {
          by_time.insert({sample.at_s, {*point, sample}});
        }
      }
    }
    for (const auto& [at_s, taken] : by_time) {
      learn(taken.first, taken.second);
    }
  }

  void take(const Point& point, const Probe& probe) {
    const Candidate candidate = m_space.at(point);
    m_lab.run_block({candidate}, [&](auto&) { return probe; }, Phase::search);
    note_outcome(candidate);
    if (!m_lab.has_failed(candidate)) {
      learn(point, m_lab.trial(candidate).samples.back());
    }
  }

  // Each point is the best by a fresh draw, so whatever is still in doubt varies, and all of it at once.
  void sample_on_one_load() {
    const Candidate loaded = m_space.at(draw(k_boldness).best().value());
    for (int index = 0; index < k_points_per_load; ++index) {
      const auto point = draw(k_boldness).best([&](const Candidate& each) { return each.shares_load_with(loaded); });
      if (!point) {
        return;
      }
      const bool whole_prompt = !m_aim.quick && ++m_points % k_points_per_whole_prompt == 0;
      take(*point, whole_prompt ? m_lab.full_prompt_probe() : m_lab.short_probe(Part::turn));
      repeat_the_weightier_phase(*point);
    }
  }

  // By Neyman's allocation, a phase's samples go with its share of the wait, over the root of a sample's cost.
  void repeat_the_weightier_phase(const Point& point) {
    const Forecast now = expected();
    const auto best = now.best();
    if (!best || now.seconds(point) > k_cooler_reach * now.seconds(*best)) {
      return;
    }
    const Probe probe = m_lab.short_probe(Part::turn);
    const double decode_worth = std::sqrt(now.decode_s(*best) * m_work.decode_tokens / probe.generate_tokens);
    const double prefill_worth = std::sqrt(now.prefill_s(*best) * m_work.prefill_tokens / probe.prompt_tokens);
    const double times = std::max(decode_worth / prefill_worth, prefill_worth / decode_worth);
    for (int count = 1; count < std::lround(std::min(times, k_most_repeats)); ++count) {
      take(point, m_lab.short_probe(decode_worth > prefill_worth ? Part::decode : Part::prefill));
    }
  }

  bool is_done(int loads) {
    const auto best = expected().best();
    if (!best || (m_aim.quick && loads >= k_most_quick_loads)) {
      return true;
    }
    if (loads == 0 || loads % k_loads_between_checks != 0) {
      return false;
    }
    double regret = 0;
    for (int count = 0; count < k_draws_for_regret; ++count) {
      const Forecast maybe = draw(1);
      regret += (maybe.seconds(*best) / maybe.seconds(maybe.best().value()) - 1) / k_draws_for_regret;
    }
    return regret < (m_aim.quick ? k_harmless_quick_regret : k_harmless_regret);
  }

  // The best, or one that is as good as ties with it and that the judge likes more.
  std::optional<Point> preferred() const {
    const Forecast now = expected();
    auto pick = now.best();
    const double least_s = pick ? now.seconds(*pick) : 0;
    const auto stand_in = [&](const Point& point) {
      return m_space.at(m_last_tried.contains(point.setup) ? m_last_tried.at(point.setup) : point);
    };
    for (size_t setup = 0; pick && setup < m_space.setups().size(); ++setup) {
      const Point other{setup, pick->decode, pick->prefill};
      const Candidate challenger = stand_in(other);
      const Candidate holder = stand_in(*pick);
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
    const Forecast now = expected();
    auto close = within(k_rival_reach, pick, others, [&](const Point& each) { return now.seconds(each); });
    close.resize(std::min(close.size(), k_most_rivals));
    return close;
  }

  // Those that would win if the device were throttling as hard as it may.
  std::vector<Candidate> cooler(const Point& pick) const {
    const Forecast burst{m_space, m_work, m_prefill.expected(), m_decode.expected()};
    std::vector<Point> others;
    for (size_t decode = 0; decode < m_space.placements().size(); ++decode) {
      for (size_t prefill = 0; prefill < m_space.placements().size(); ++prefill) {
        const Point point{pick.setup, decode, prefill};
        if (m_space.may_place(decode) && m_space.may_place(prefill) && (decode == prefill || !m_space.ties_phases()) &&
            burst.seconds(point) < k_cooler_reach * burst.seconds(pick)) {
          others.push_back(point);
        }
      }
    }
    return within(1 - k_affordable_gap, pick, others,
                  [&](const Point& each) { return m_heat.throttled_s(burst, each); });
  }

  Lab& m_lab;
  Judge& m_judge;
  const Aim& m_aim;
  Space m_space;
  Work m_work;
  SpeedModel m_prefill, m_decode;
  std::map<size_t, Point> m_last_tried; // by setup
  std::mt19937 m_random{1};
  int m_points = 0;
  Heat m_heat{m_space, m_lab.facts()};
};

} // namespace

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
