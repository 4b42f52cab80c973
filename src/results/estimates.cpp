#include "results/estimates.hpp"

#include <algorithm>
#include <map>

namespace armdyno {
namespace {

// Each sustained sample is a block of its own, so a gap in the blocks is another finalist's turn.
std::vector<Sample> last_unbroken_run(const std::vector<Sample>& samples) {
  const auto sustained = in_phase(samples, Phase::sustained);
  const auto gap = std::adjacent_find(sustained.rbegin(), sustained.rend(),
                                      [](auto& later, auto& earlier) { return later.block > earlier.block + 1; });
  return {gap == sustained.rend() ? sustained.begin() : std::next(gap).base(), sustained.end()};
}

void summarize_requests(Trial& trial) {
  constexpr double slow_tail = 0.9;
  const auto is_request = [](const Sample& sample) { return sample.request_ms && sample.counts(); };
  auto samples = in_phase(trial.samples, Phase::final);
  if (std::ranges::none_of(samples, is_request)) {
    samples = trial.samples;
  }
  std::vector<double> first_token, whole, cold_first_token, cold_whole;
  for (const Sample& sample : samples) {
    if (is_request(sample)) {
      (sample.request > 0 ? first_token : cold_first_token).push_back(sample.first_token_ms.value_or(0));
      (sample.request > 0 ? whole : cold_whole).push_back(*sample.request_ms);
    }
  }
  trial.first_token_ms = whole.empty() ? trial.first_token_ms : quantile(first_token, 0.5);
  trial.slow_first_token_ms = quantile(first_token, slow_tail);
  trial.request_ms = quantile(whole, 0.5);
  trial.slow_request_ms = quantile(whole, slow_tail);
  trial.cold_first_token_ms = quantile(cold_first_token, 0.5);
  trial.cold_request_ms = quantile(cold_whole, 0.5);
}

} // namespace

std::optional<double> speed(const Sample& sample, Part part, const Workload& workload) {
  if (!sample.counts()) {
    return std::nullopt;
  }
  if (part == Part::request) {
    return sample.request > 0 && sample.request_ms > 0 ? std::optional(1e3 / *sample.request_ms) : std::nullopt;
  }
  if (part != Part::turn) {
    return part == Part::prefill ? sample.prefill_tok_s : sample.decode_tok_s;
  }
  if ((workload.prompt_tokens > 0 && !sample.prefill_tok_s) || (workload.generate_tokens > 0 && !sample.decode_tok_s)) {
    return std::nullopt;
  }
  return 1 / (workload.new_tokens() / sample.prefill_tok_s.value_or(1) +
              workload.generate_tokens / sample.decode_tok_s.value_or(1));
}

std::vector<double> speeds(const std::vector<Sample>& samples, Part part, const Workload& workload) {
  std::vector<double> found;
  for (const auto& sample : samples) {
    if (const auto value = speed(sample, part, workload)) {
      found.push_back(*value);
    }
  }
  return found;
}

std::optional<LogMean> mean_speed(const std::vector<Sample>& samples, Part part, const Workload& workload) {
  const auto found = speeds(samples, part, workload);
  return found.empty() ? std::nullopt : std::optional(log_mean(found));
}

std::optional<LogMean> paired_speed_ratio(const std::vector<Sample>& a, const std::vector<Sample>& b, Part part,
                                          const Workload& workload) {
  std::map<int, double> b_by_block;
  for (const auto& sample : b) {
    if (const auto value = speed(sample, part, workload)) {
      b_by_block[sample.block] = *value;
    }
  }
  std::vector<double> ratios;
  for (const auto& sample : a) {
    if (const auto value = speed(sample, part, workload); value && b_by_block.contains(sample.block)) {
      ratios.push_back(*value / b_by_block[sample.block]);
    }
  }
  return ratios.empty() ? std::nullopt : std::optional(log_mean(ratios));
}

std::vector<Sample> in_phase(const std::vector<Sample>& samples, Phase phase) {
  std::vector<Sample> chosen;
  std::ranges::copy_if(samples, std::back_inserter(chosen), [&](auto& sample) { return sample.phase == phase; });
  return chosen;
}

std::vector<Sample> heated_samples(const std::vector<Sample>& samples) {
  const auto run = last_unbroken_run(samples);
  return {run.begin() + std::ssize(run) / 2, run.end()};
}

void summarize(Trial& trial, const Workload& workload) {
  std::vector<Sample> burst;
  for (const Phase phase : {Phase::final, Phase::search, Phase::sustained}) {
    if (!mean_speed(burst, Part::turn, workload)) {
      burst = in_phase(trial.samples, phase);
    }
  }
  if (const auto prefill = mean_speed(burst, Part::prefill, workload)) {
    trial.prefill_tok_s = prefill->value();
    trial.prefill_interval_tok_s = prefill->interval();
    trial.first_token_ms = 1e3 * workload.new_tokens() / prefill->value();
  }
  if (const auto decode = mean_speed(burst, Part::decode, workload)) {
    trial.decode_tok_s = decode->value();
    trial.decode_interval_tok_s = decode->interval();
  }
  if (auto turn = mean_speed(burst, Part::turn, workload)) {
    turn->mean = -turn->mean;
    trial.turn_s = turn->value();
    trial.turn_interval_s = turn->interval();
  }
  const auto heated = heated_samples(trial.samples);
  if (mean_speed(heated, Part::turn, workload)) {
    trial.sustained_prefill_tok_s = mean_speed(heated, Part::prefill, workload).value().value();
    trial.sustained_decode_tok_s = mean_speed(heated, Part::decode, workload).value().value();
    trial.sustained_s = heated.back().at_s - last_unbroken_run(trial.samples).front().at_s;
  }
  summarize_requests(trial);
}

} // namespace armdyno
