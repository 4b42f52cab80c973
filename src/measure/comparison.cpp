#include "measure/comparison.hpp"

#include "util/progress.hpp"

#include <set>

namespace armdyno {
namespace {

constexpr int k_usual_blocks = 5;
constexpr int k_least_blocks = 3; // even past the limit, since fewer give no interval worth having
constexpr int k_most_blocks = 200;

} // namespace

std::vector<Comparison> compare_candidates(Lab& lab, const std::vector<Candidate>& candidates, Seconds limit,
                                           const std::optional<Stretch>& requests) {
  Progress progress("Measuring on " + lab.facts().name, limit.count());
  lab.after_reading = [&] { progress.set(lab.used().count()); };
  lab.cool_down(limit / 4);
  Probe probe = lab.full_probe();
  probe.prefill_limit_s = probe.decode_limit_s = limit.count() / 8;

  std::vector<Comparison> comparisons;
  std::vector<Candidate> running = candidates;
  for (int blocks = 1; blocks <= k_most_blocks && !running.empty(); ++blocks) {
    if (requests) {
      lab.replay_block(running, *requests, Phase::final);
    } else {
      lab.run_block(running, [&](auto&) { return probe; }, Phase::final);
    }
    comparisons.clear();
    std::set<Candidate> unsettled;
    for (auto a = candidates.begin(); a != candidates.end(); ++a) {
      for (auto b = a + 1; b != candidates.end(); ++b) {
        const auto ratio = paired_speed_ratio(lab.trial(*a).samples, lab.trial(*b).samples,
                                              requests ? Part::request : Part::turn, lab.workload());
        if (!ratio || lab.has_failed(*a) || lab.has_failed(*b) || (a->model != b->model && a->build != b->build)) {
          continue;
        }
        comparisons.push_back({*a, *b, judge(*ratio)});
        if (!is_settled(*ratio)) {
          unsettled.insert({*a, *b});
        }
      }
    }
    // Each request of a replay is a block already.
    if (!lab.has_speeds() || ((requests || blocks >= k_least_blocks) && lab.used() >= limit)) {
      break;
    }
    if (requests || blocks >= k_usual_blocks) {
      running.assign(unsettled.begin(), unsettled.end());
    }
  }
  lab.after_reading = [] {};
  return comparisons;
}

} // namespace armdyno
