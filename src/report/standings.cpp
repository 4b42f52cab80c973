#include "report/standings.hpp"

#include "report/wording.hpp"
#include "results/estimates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace armdyno::report {

const Recommendation* final_recommendation(const Run& run) {
  return run.finished && run.recommendation ? &*run.recommendation : nullptr;
}

bool is_finalist(const Trial& trial) {
  return std::ranges::any_of(trial.samples, [](const Sample& sample) {
    return sample.phase == Phase::final && sample.counts() && !sample.request;
  });
}

Standings::Standings(const Run& whole_run, const DeviceResult& result) : run(whole_run), device(result) {
  if (const auto* recommendation = final_recommendation(run)) {
    const auto found = std::ranges::find(recommendation->devices, device.facts.serial, &DevicePick::serial);
    if (found != recommendation->devices.end()) {
      pick = &*found;
      winner = &run.trials[pick->trial];
    }
  }
  for (const auto& trial : run.trials) {
    if (trial.device == device.facts.serial && !trial.failure) {
      valid.push_back(&trial);
    }
  }
  // The fastest of many short screenings is partly luck, so a finalist always stands before them.
  std::ranges::sort(valid, {}, [&](const Trial* trial) {
    return std::tuple(trial != winner, !is_finalist(*trial), -pace(*trial).value_or(Pace()).value, trial);
  });
  std::set<std::string_view> seen;
  std::ranges::copy_if(valid, std::back_inserter(best), [&](auto* trial) { return seen.insert(trial->model).second; });
}

std::string Standings::name() const {
  const auto& facts = device.facts;
  const auto is_namesake = [&](const DeviceResult& other) { return other.facts.name == facts.name; };
  const bool needs_serial = facts.name.empty() || std::ranges::count_if(run.devices, is_namesake) > 1;
  return join_present({facts.name, needs_serial ? facts.serial : ""}, " ");
}

const Trial* Standings::best_of(std::string_view file) const {
  const auto found = std::ranges::find(best, file, &Trial::model);
  return found == best.end() ? nullptr : *found;
}

std::optional<double> Standings::kl(const Trial& trial) const {
  const auto& quality = run.file(trial.model).quality;
  return trial.kl || !quality ? trial.kl : quality->kl;
}

bool misses(const Trial& trial, Limit limit) {
  return std::ranges::contains(trial.misses, limit, &Miss::limit);
}

bool Standings::ties_with_winner(const Trial& trial) const {
  const auto is_it = [&](size_t tied) { return &run.trials[tied] == &trial; };
  return pick != nullptr && &trial != winner && std::ranges::any_of(pick->tied_trials, is_it);
}

Tone Standings::tone(const Trial& trial) const {
  return &trial == winner ? Tone::pick : trial.misses.empty() ? Tone::plain : Tone::bad;
}

std::string Standings::detail(const Trial& trial) const {
  const Trial& reference = valid.empty() ? trial : *valid.front();
  return join_present({trial.build, differences(trial.settings, reference.settings),
                       timed() && !is_finalist(trial) ? "screened" : "",
                       misses(trial, Limit::kl)           ? "over KL budget"
                       : misses(trial, Limit::other_text) ? "loses too much on code, other languages or stopping"
                                                          : "",
                       misses(trial, Limit::tool_calls) ? "loses tool calls" : "",
                       misses(trial, Limit::memory) ? "over memory budget" : ""},
                      ", ");
}

std::optional<Pace> Standings::pace(const Trial& trial) const {
  if (run.goal == Goal::decode && trial.decode_tok_s > 0) {
    return Pace{*trial.decode_tok_s, trial.decode_interval_tok_s};
  }
  if (run.goal == Goal::prefill && trial.prefill_tok_s > 0) {
    return Pace{*trial.prefill_tok_s, trial.prefill_interval_tok_s};
  }
  if (trial.turn_s > 0) {
    const auto& seconds = trial.turn_interval_s;
    const bool bounded = seconds && seconds->low > 0;
    return Pace{60 / *trial.turn_s,
                bounded ? std::optional(Interval{60 / seconds->high, 60 / seconds->low}) : std::nullopt};
  }
  return {};
}

std::string Standings::pace_unit() const {
  return run.goal == Goal::decode    ? "Decode tok/s"
         : run.goal == Goal::prefill ? "Prefill tok/s"
                                     : "Chat turns a minute";
}

std::string Standings::winner_against(const Trial& other) const {
  if (winner == nullptr) {
    return {};
  }
  const Part part = deciding_part(run.goal);
  const std::string task = part == Part::turn ? "a chat turn" : name_of(run.goal);
  const auto ours = in_phase(winner->samples, Phase::final);
  const auto theirs = in_phase(other.samples, is_finalist(other) ? Phase::final : Phase::search);
  auto ratio = paired_speed_ratio(ours, in_phase(other.samples, Phase::final), part, run.workload);
  if (!ratio) {
    const auto our_speed = mean_speed(ours, part, run.workload);
    const auto their_speed = mean_speed(theirs, part, run.workload);
    if (!our_speed || !their_speed) {
      return {};
    }
    ratio = log_quotient(*our_speed, *their_speed);
  }
  const bool is_tie = ties_with_winner(other) || judge(*ratio).verdict == Verdict::tie;
  // So few samples would call even a large difference a tie.
  const bool is_thin = !is_finalist(other) || ratio->freedom < 2;
  if (is_tie && !is_thin) {
    return "a tie in " + task + (is_wide(*ratio->interval()) ? " (noisy)" : "");
  }
  return fmt::format("{}{} as fast in {}{}", is_tie ? "about " : "", ratio_text({ratio->value(), {}, Verdict::faster}),
                     task,
                     is_tie               ? " (too few samples to rule out a tie)"
                     : is_finalist(other) ? ""
                                          : " (by screening samples)");
}

} // namespace armdyno::report
