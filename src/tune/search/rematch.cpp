#include "tune/search/rematch.hpp"

#include "tune/search/space.hpp"

#include <algorithm>

namespace armdyno {
namespace {

constexpr double k_erratic_range = 2.5; // from the slowest sample to the fastest
constexpr double k_far_slower = 1.5;
// Less than a verdict needs, since a few samples seldom reach one and the race is there to decide.
constexpr double k_doubting_errors = 3;
constexpr double k_share_of_budget = 0.1;
constexpr int k_blocks_to_outlast_luck = 3;
constexpr int k_most_blocks = 8;
constexpr int k_replayed_requests = 4;

bool let_down(const Lab& lab, const Finalists& finalists) {
  const auto proved = speeds(in_phase(lab.trial(finalists.winner).samples, Phase::final), Part::turn, lab.workload());
  return !proved.empty() && (std::ranges::max(proved) > k_erratic_range * std::ranges::min(proved) ||
                             log_mean(proved).value() * k_far_slower < finalists.expected_turns_per_s);
}

// Threads that spin for each other suffer most from whatever else runs, so fewer are the likely cure.
std::vector<Candidate> with_fewer_threads(const Lab& lab, const Aim& aim, const Candidate& winner) {
  std::vector<Candidate> all;
  for (const Placement& placement : placements_for(aim, lab.facts())) {
    if (placement.threads < std::max(winner.settings.threads, winner.settings.batch_threads)) {
      all.push_back({winner.model, winner.build, placed(winner.settings, placement, placement, lab.facts())});
    }
  }
  return all;
}

std::vector<Candidate> faster_in_proof(const Lab& lab, const Judge& judge, const Candidate& winner, Part part) {
  std::vector<Candidate> all;
  const auto proved = in_phase(lab.trial(winner).samples, Phase::final);
  for (const Trial& trial : lab.trials()) {
    const Candidate other{trial.model, trial.build, trial.settings};
    const auto ratio = paired_speed_ratio(in_phase(trial.samples, Phase::final), proved, part, lab.workload());
    if (ratio && ratio->value() > k_large_lead && ratio->freedom > 0 &&
        ratio->mean > k_doubting_errors * ratio->error && judge.may_qualify(other)) {
      all.push_back(other);
    }
  }
  return all;
}

} // namespace

std::optional<Rematch> race_again_if_contradicted(Lab& lab, Judge& judge, const Aim& aim, const Finalists& finalists) {
  const Candidate& winner = finalists.winner;
  const Part part = aim.goal == Goal::turn && aim.requests > 1 ? Part::request : aim.part();
  auto field = aim.goal == Goal::memory ? std::vector<Candidate>() : faster_in_proof(lab, judge, winner, part);
  const bool is_unsteady = let_down(lab, finalists);
  if (is_unsteady) {
    field.append_range(with_fewer_threads(lab, aim, winner));
  }
  if (field.empty()) {
    return std::nullopt;
  }
  field.push_back(winner);
  const int first_block = lab.last_block() + 1;
  auto standings = judge.choose(field, {.part = part,
                                        .probe = lab.short_probe(part),
                                        .stretch = {0, std::min(aim.requests, k_replayed_requests)},
                                        .allowance = k_share_of_budget * aim.budget,
                                        .least_blocks = is_unsteady ? k_blocks_to_outlast_luck : 1,
                                        .most_blocks = k_most_blocks});
  if (standings.empty()) {
    return std::nullopt;
  }

  const Candidate leader = standings[0].candidate;
  // A good spell does not undo a bad proof.
  const bool is_open = is_unsteady && leader == winner;
  std::erase_if(standings, [&](const Standing& each) {
    const LogMean& ratio = each.against_leader;
    const bool is_behind =
        ratio.freedom > 0 ? armdyno::judge(ratio).verdict == Verdict::slower : ratio.value() * k_far_slower < 1;
    return each.candidate != leader && is_behind && !is_open;
  });
  const auto slowest_speed = [&](const Standing& each) {
    auto samples = lab.trial(each.candidate).samples;
    std::erase_if(samples, [&](const Sample& one) { return one.block < first_block && one.phase != Phase::final; });
    return quantile(speeds(samples, part, lab.workload()), 0.1).value_or(0);
  };
  const Candidate steadiest = std::ranges::max(standings, {}, slowest_speed).candidate;
  return Rematch{judge.qualifies(steadiest) ? steadiest : leader, standings.size() == 1};
}

} // namespace armdyno
