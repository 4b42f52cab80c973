#include "tune/search/judge.hpp"

#include <algorithm>
#include <cmath>

namespace armdyno {
namespace {

constexpr double k_worthwhile_memory = 1.05;

} // namespace

bool Judge::is_faithful(const std::string& model) const {
  const ModelFile& file = m_lab.subjects().at(model).file;
  return !file.failure && m_aim.limits.check(file.evidence()).empty();
}

std::vector<Miss> Judge::misses(const Trial& trial) const {
  return m_aim.limits.check(m_lab.subjects().at(trial.model).file.evidence(trial));
}

bool Judge::lacks_memory(const Candidate& candidate) const {
  const Trial& trial = m_lab.trial(candidate);
  return trial.failure ? trial.failure->kind == FailureKind::no_memory
                       : std::ranges::contains(misses(trial), Limit::memory, &Miss::limit);
}

bool Judge::may_qualify(const Candidate& candidate) const {
  // Without an original there is no telling what a quantized cache would cost.
  if (!m_lab.subjects().at(candidate.model).file.quality && candidate.settings.kv_type != KvType::f16) {
    return false;
  }
  return is_faithful(candidate.model) &&
         (!m_lab.has_tried(candidate) || (!m_lab.has_failed(candidate) && misses(m_lab.trial(candidate)).empty()));
}

bool Judge::qualifies(const Candidate& candidate) {
  const int whole_prompt = m_lab.full_probe().prompt_tokens;
  const auto is_whole = [&](const Sample& sample) { return sample.prompt_tokens == whole_prompt; };
  // A longer prompt touches more of the compute buffer, which matters only near the limit.
  constexpr uint64_t ample_bytes = 1'000'000'000;
  if (!m_lab.has_tried(candidate) ||
      (m_lab.trial(candidate).peak_memory_bytes.value_or(0) + ample_bytes > m_aim.limits.max_memory_bytes &&
       std::ranges::none_of(m_lab.trial(candidate).samples, is_whole))) {
    Probe probe = m_lab.full_prompt_probe();
    probe.prefill_limit_s = Probe().prefill_limit_s;
    m_lab.run_block({candidate}, [&](auto&) { return probe; }, Phase::search);
  }
  if (!may_qualify(candidate)) {
    return false;
  }
  if (m_lab.subjects().at(candidate.model).file.quality) {
    // Scoring runs the output head for every token, so it goes at about half the speed of prefill.
    const auto prefill = mean_speed(m_lab.trial(candidate).samples, Part::prefill, m_lab.workload());
    const double seconds = time_to_score().count();
    m_lab.score_on_device(candidate, std::max(static_cast<int>(prefill ? seconds * prefill->value() / 2 : 0), 200));
  }
  return may_qualify(candidate);
}

Seconds Judge::time_to_score() const {
  return m_aim.budget * (m_aim.quick ? 0.015 : 0.03);
}

double Judge::merit(const Candidate& candidate) const {
  const Trial& trial = m_lab.trial(candidate);
  if (m_aim.goal == Goal::memory) {
    return trial.peak_memory_bytes ? 1 / static_cast<double>(*trial.peak_memory_bytes + 1) : 0;
  }
  const auto speed = mean_speed(trial.samples, m_aim.part(), m_lab.workload());
  return speed ? speed->value() : 0;
}

bool Judge::is_preferable(const Candidate& a, const Candidate& b) const {
  const auto loss = [&](const Candidate& each) {
    const auto& quality = m_lab.subjects().at(each.model).file.quality;
    return std::tuple(quality ? quality->kl : 0, each.settings.kv_type,
                      each.settings.speculation.kind != Drafter::none);
  };
  const auto memory = [&](const Candidate& each) {
    return m_lab.has_tried(each) ? static_cast<double>(m_lab.trial(each).peak_memory_bytes.value_or(0)) : 0;
  };
  return loss(a) != loss(b) ? loss(a) < loss(b) : memory(a) > 0 && memory(a) * k_worthwhile_memory < memory(b);
}

std::vector<Standing> Judge::order(const std::vector<Candidate>& candidates, const RaceRules& rules) {
  if (candidates.size() == 1) {
    return {{candidates[0]}};
  }
  auto standings = race(m_lab, candidates, rules);
  for (size_t rival = 1; rival < standings.size(); ++rival) {
    const LogMean& ratio = standings[rival].against_leader;
    if (ratio.mean > -k_affordable_gap && ratio.freedom > 0 &&
        is_preferable(standings[rival].candidate, standings[0].candidate)) {
      std::swap(standings[0], standings[rival]);
    }
  }
  return standings;
}

std::vector<Standing> Judge::choose(std::vector<Candidate> candidates, const RaceRules& rules) {
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  RaceRules remaining = rules;
  while (true) {
    std::erase_if(candidates, [&](auto& each) { return !may_qualify(each); });
    if (candidates.empty()) {
      return {};
    }
    const Seconds start = m_lab.used();
    auto standings = order(candidates, remaining);
    if (standings.empty()) {
      return {};
    }
    if (qualifies(standings[0].candidate)) {
      std::erase_if(standings, [&](auto& each) { return !may_qualify(each.candidate); });
      return standings;
    }
    remaining.allowance -= m_lab.used() - start;
  }
}

} // namespace armdyno
