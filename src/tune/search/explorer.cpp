#include "tune/search/explorer.hpp"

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

// The phase that the goal leaves out still settles its own threads.
Work work_for(Part goal, const Workload& workload) {
  constexpr double left_out = 1e-3;
  return {workload.new_tokens() * (goal == Part::decode ? left_out : 1),
          workload.generate_tokens * (goal == Part::prefill ? left_out : 1)};
}

std::vector<Candidate> tried_in(const Lab& lab) {
  std::vector<Candidate> tried;
  for (const Trial& trial : lab.trials()) {
    tried.push_back({trial.model, trial.build, trial.settings});
  }
  return tried;
}

} // namespace

Explorer::Explorer(Lab& lab, const Aim& aim, const std::vector<Candidate>& setups, Misses misses)
    : m_lab(lab), m_aim(aim), m_misses(std::move(misses)), m_space(lab.facts(), aim, setups, tried_in(lab)),
      m_work(work_for(aim.part(), lab.workload())), m_prefill(m_space, Part::prefill, lab.workload()),
      m_decode(m_space, Part::decode, lab.workload()) {
  learn_from_the_past();
}

void Explorer::explore(Seconds deadline) {
  for (; m_lab.used() < deadline && !is_done(); ++m_loads) {
    sample_on_one_load();
    m_heat.reckon(expected());
  }
}

double Explorer::expected_turns_per_s(const Point& point) const {
  const Forecast turn{m_space, work_for(Part::turn, m_lab.workload()), m_prefill.expected(), m_decode.expected()};
  return 1 / turn.seconds(point);
}

Candidate Explorer::last_tried(const Point& point) const {
  return m_space.at(m_last_tried.contains(point.setup) ? m_last_tried.at(point.setup) : point);
}

Forecast Explorer::draw(double boldness) {
  return m_heat.sustained({m_space, m_work, m_prefill.draw(m_random, boldness), m_decode.draw(m_random, boldness)});
}

void Explorer::learn(const Point& point, const Sample& sample) {
  m_prefill.learn(point, sample);
  m_decode.learn(point, sample);
  m_heat.learn(point, sample);
  m_last_tried[point.setup] = point;
}

void Explorer::note_outcome(const Candidate& tried) {
  const Trial& trial = m_lab.trial(tried);
  m_space.learn_from(trial, m_misses(trial));
}

void Explorer::learn_from_the_past() {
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

void Explorer::take(const Point& point, const Probe& probe) {
  const Candidate candidate = m_space.at(point);
  m_lab.run_block({candidate}, [&](auto&) { return probe; }, Phase::search);
  note_outcome(candidate);
  if (!m_lab.has_failed(candidate)) {
    learn(point, m_lab.trial(candidate).samples.back());
  }
}

// Each point is the best by a fresh draw, so whatever is still in doubt varies, and all of it at once.
void Explorer::sample_on_one_load() {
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
void Explorer::repeat_the_weightier_phase(const Point& point) {
  const Forecast now = expected();
  const auto best = now.best();
  if (!best || now.seconds(point) > k_heat_reach * now.seconds(*best)) {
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

bool Explorer::is_done() {
  const auto best = expected().best();
  if (!best || (m_aim.quick && m_loads >= k_most_quick_loads)) {
    return true;
  }
  if (m_loads == 0 || m_loads % k_loads_between_checks != 0) {
    return false;
  }
  double regret = 0;
  for (int count = 0; count < k_draws_for_regret; ++count) {
    const Forecast maybe = draw(1);
    regret += (maybe.seconds(*best) / maybe.seconds(maybe.best().value()) - 1) / k_draws_for_regret;
  }
  return regret < (m_aim.quick ? k_harmless_quick_regret : k_harmless_regret);
}

} // namespace armdyno
