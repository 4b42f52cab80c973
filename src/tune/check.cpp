#include "tune/check.hpp"

#include "device/lease.hpp"
#include "measure/device_rig.hpp"
#include "measure/lab.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <cmath>

namespace armdyno {
namespace {

constexpr int k_least_samples = 5;
constexpr int k_most_samples = 20;
constexpr Seconds k_longest_wait{120};

const DevicePick& required_pick(const SavedRun& saved, const DeviceFacts& facts) {
  recommendation_of(saved);
  const DevicePick* found = pick_for(saved.run, facts);
  if (found == nullptr) {
    throw InputError(fmt::format("the run in {} was not measured on {}", saved.folder.string(), facts.name),
                     "Leave out --device to check it where it was measured, or tune for this device.");
  }
  return *found;
}

// The figures that the run reports, with the uncertainty of the samples behind them.
std::optional<LogMean> saved_speed(const Trial& trial, const DevicePick& pick, Part part, const Workload& workload) {
  const auto reported = speed({.prefill_tok_s = pick.prefill_tok_s, .decode_tok_s = pick.decode_tok_s}, part, workload);
  if (!reported) {
    return std::nullopt;
  }
  const LogMean spread = mean_speed(in_phase(trial.samples, Phase::final), part, workload).value_or(LogMean());
  return LogMean{std::log(*reported), spread.error, std::max(spread.freedom, 1.0)};
}

} // namespace

Recheck recheck(const SavedRun& saved, const Device& device, double tolerance) {
  const DevicePick& pick = required_pick(saved, device.facts);
  require_own_model(saved);
  const Trial& before = saved.run.trials[pick.trial];
  const Workload& workload = saved.run.workload;
  const Candidate candidate{before.model, usable_build(device.facts, pick.build).name, pick.settings};
  const Subjects subjects{{before.model, describe_subject(before.model, "given", saved.folder / k_model_name)}};

  const DeviceLease lease(device);
  DeviceRig rig(device, subjects, {.memory_budget_bytes = saved.run.device(pick.serial).memory_budget_bytes});
  Lab lab(rig, device.facts, subjects, workload, 1);
  const auto ratio = [&](Part part) -> std::optional<LogMean> {
    const auto now = mean_speed(lab.trial(candidate).samples, part, workload);
    const auto then = saved_speed(before, pick, part, workload);
    return now && then ? std::optional(log_quotient(*now, *then)) : std::nullopt;
  };
  const auto looks_slow = [&](Part part) { return ratio(part) && ratio(part)->value() < 1 - tolerance; };

  lab.cool_down(k_longest_wait);
  Progress progress("Measuring on " + device.facts.name, k_least_samples);
  // What looks like a regression gets more samples, in case it is a passing disturbance.
  for (int count = 0; count < k_most_samples && (count == 0 || lab.has_speeds()); ++count) {
    if (count >= k_least_samples && !looks_slow(Part::prefill) && !looks_slow(Part::decode)) {
      break;
    }
    lab.run_block({candidate}, [&](auto&) { return lab.full_probe(); }, Phase::final);
    progress.advance();
  }

  Recheck result{.trial = lab.trials().at(0), .regressed = lab.has_failed(candidate)};
  for (const auto& [part, field] : {std::pair(Part::prefill, &result.prefill), std::pair(Part::decode, &result.decode),
                                    std::pair(Part::turn, &result.turn)}) {
    if (const auto change = ratio(part)) {
      *field = judge(*change);
      result.regressed |= looks_slow(part) && change->interval() && change->interval()->high < 1;
    }
  }
  return result;
}

} // namespace armdyno
