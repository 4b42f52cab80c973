#include "tune/search/endurance.hpp"

#include <algorithm>

namespace armdyno {
namespace {

constexpr Seconds k_longest_run{300};
constexpr Seconds k_useful_run{60};
constexpr double k_sample_s = 1.5;
// Runs follow one another, so they differ by about this much for no reason that more samples would remove.
constexpr double k_drift = 0.03;

// A turn in miniature, so that prefill and decode heat the device in their true proportions.
Probe miniature_turn(const Lab& lab, const Candidate& candidate) {
  const Workload& whole = lab.workload();
  const auto turns_per_s = mean_speed(lab.trial(candidate).samples, Part::turn, whole);
  const double wanted = turns_per_s ? k_sample_s * turns_per_s->value() * whole.new_tokens() : 0;
  const int prompt = std::min(std::max(static_cast<int>(wanted) / 32, 1) * 32, whole.new_tokens());
  const int generate = std::max(whole.generate_tokens * prompt / whole.new_tokens(), 1);
  return {.prompt_tokens = prompt,
          .generate_tokens = generate,
          .depth = whole.prompt_tokens + (whole.generate_tokens - generate) / 2,
          .cached = whole.reused_tokens};
}

// Each finalist's samples from the later half of each of its runs, when the heat is its own.
class Endurance {
public:
  Endurance(Lab& lab, const Aim& aim, Probe probe) : m_lab(lab), m_aim(aim), m_probe(probe) {}

  // No pause comes first: the search has warmed the device, and that is the state in question.
  void run(const Candidate& candidate, Seconds length) {
    for (const Seconds start = m_lab.used(); m_lab.used() < start + length && !m_lab.has_failed(candidate);) {
      m_lab.run_block({candidate}, [&](auto&) { return m_probe; }, Phase::sustained);
      if (m_lab.used() > start + length / 2 && !m_lab.has_failed(candidate)) {
        m_heated[candidate].push_back(m_lab.trial(candidate).samples.back());
      }
    }
  }

  // How much faster, on the log scale, plus this many standard errors. Far below zero if unknown.
  double lead(const Candidate& challenger, const Candidate& incumbent, double errors) {
    const auto a = mean_speed(m_heated[challenger], m_aim.part(), m_lab.workload());
    const auto b = mean_speed(m_heated[incumbent], m_aim.part(), m_lab.workload());
    if (!a || !b || m_lab.has_failed(challenger) || a->freedom < 2 || b->freedom < 2) {
      return -1;
    }
    const LogMean ratio = log_quotient(*a, *b);
    return ratio.mean + errors * std::hypot(ratio.error, k_drift);
  }

private:
  Lab& m_lab;
  const Aim& m_aim;
  Probe m_probe;
  std::map<Candidate, std::vector<Sample>> m_heated;
};

} // namespace

Finalists choose_on_sustained_speed(Lab& lab, Judge& judge, const Aim& aim, Finalists finalists, Seconds deadline) {
  const Candidate incumbent = finalists.winner;
  std::vector<Candidate> challengers;
  if (aim.goal != Goal::memory) {
    challengers = finalists.cooler;
    challengers.insert(challengers.begin() + std::min<ptrdiff_t>(std::ssize(challengers), 1), finalists.rivals.begin(),
                       finalists.rivals.end());
    const auto affordable = static_cast<size_t>(std::max((deadline - lab.used()) / k_useful_run - 1, 1.0));
    challengers.resize(std::min(challengers.size(), affordable));
  }
  Endurance endurance(lab, aim, miniature_turn(lab, incumbent));
  const auto round_share = [&] { return (deadline - lab.used()) / static_cast<double>(challengers.size() + 1); };
  const Seconds length = std::min(k_longest_run, round_share());
  do {
    endurance.run(incumbent, length);
    for (const Candidate& challenger : challengers) {
      endurance.run(challenger, length);
    }
    std::erase_if(challengers, [&](auto& each) { return endurance.lead(each, incumbent, 2) < k_worthwhile_lead; });
  } while (!challengers.empty() && round_share() >= length);

  // The search put the incumbent ahead, so a lead must stand clear of the noise.
  double best_lead = 0;
  for (const Candidate& challenger : challengers) {
    const double lead = endurance.lead(challenger, incumbent, -1);
    if (lead > best_lead && judge.qualifies(challenger)) {
      best_lead = lead;
      finalists.winner = challenger;
    }
  }
  if (finalists.winner != incumbent) {
    std::erase(finalists.rivals, finalists.winner);
    finalists.rivals.push_back(incumbent);
  }
  return finalists;
}

} // namespace armdyno
