#include "tune/endurance.hpp"

#include <algorithm>

namespace armdyno {
namespace {

constexpr Seconds k_longest_run{300};
constexpr double k_sample_s = 1.5;

// A turn in miniature, so that prefill and decode heat the device in their true proportions.
Probe miniature_turn(const Lab& lab, const Candidate& candidate) {
  const Workload& whole = lab.workload();
  const auto turns_per_s = mean_speed(lab.trial(candidate).samples, Part::turn, whole);
  const double wanted = turns_per_s ? k_sample_s * turns_per_s->value() * whole.prompt_tokens : 0;
  const int prompt = std::min(std::max(static_cast<int>(wanted) / 32, 1) * 32, whole.prompt_tokens);
  const int generate = std::max(whole.generate_tokens * prompt / whole.prompt_tokens, 1);
  return {prompt, generate, whole.prompt_tokens + (whole.generate_tokens - generate) / 2};
}

} // namespace

Finalists choose_on_sustained_speed(Lab& lab, Judge& judge, const Aim& aim, Finalists finalists, Seconds deadline) {
  std::vector<Candidate> all{finalists.winner};
  if (aim.goal != "memory") {
    all.insert(all.end(), finalists.cooler.begin(), finalists.cooler.end());
    all.insert(all.end(), finalists.rivals.begin(), finalists.rivals.end());
  }
  const Probe probe = miniature_turn(lab, finalists.winner);
  const Seconds each = std::min(k_longest_run, (deadline - lab.used()) / static_cast<double>(all.size()));
  const auto run_until_hot = [&](const Candidate& candidate) {
    // No pause between finalists: the search has warmed the device, and that is the state in question.
    for (const Seconds end = lab.used() + each; lab.used() < end && !lab.has_failed(candidate);) {
      lab.run_block({candidate}, [&](auto&) { return probe; }, "sustained");
    }
    return lab.has_tried(candidate) && !lab.has_failed(candidate)
               ? mean_speed(heated_samples(lab.trial(candidate).samples), aim.part(), lab.workload())
               : std::nullopt;
  };

  const Candidate incumbent = finalists.winner;
  const auto incumbent_speed = run_until_hot(incumbent);
  double best_lead = 0;
  for (const Candidate& challenger : std::vector(all.begin() + 1, all.end())) {
    const auto speed = run_until_hot(challenger);
    if (!speed) {
      continue;
    }
    // The search put the incumbent ahead on more samples than these, so a lead must stand clear of the noise.
    const LogMean ratio = incumbent_speed ? log_quotient(*speed, *incumbent_speed) : LogMean{1, 0, 1};
    const double lead = ratio.freedom > 0 ? ratio.mean - 1.5 * ratio.error - RaceRules().tolerance : 0;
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
