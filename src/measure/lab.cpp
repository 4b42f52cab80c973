#include "measure/lab.hpp"

#include "measure/validity.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno {
namespace {

constexpr int k_attempts = 3;

// The part of a candidate that decides its arithmetic.
Candidate kernels_of(const Candidate& candidate) {
  return {
      candidate.model, candidate.build, {.kv_type = candidate.settings.kv_type, .repack = candidate.settings.repack}};
}

} // namespace

Lab::Lab(Rig& rig, DeviceFacts facts, const Subjects& subjects, Workload workload, uint32_t seed)
    : m_rig(rig), m_facts(std::move(facts)), m_subjects(subjects), m_workload(workload), m_random(seed) {}

bool Lab::has_failed(const Candidate& candidate) const {
  return has_tried(candidate) && trial(candidate).status != "ok";
}

Trial& Lab::open_trial(const Candidate& candidate) {
  if (m_index.try_emplace(candidate, m_trials.size()).second) {
    const ModelFile& file = m_subjects.at(candidate.model).file;
    const auto scored = m_device_kl.find(kernels_of(candidate));
    Trial& trial = m_trials.emplace_back(Trial{.device = m_facts.serial,
                                               .model = candidate.model,
                                               .build = candidate.build,
                                               .settings = candidate.settings,
                                               .emulated = m_facts.emulated,
                                               .file_bytes = file.bytes,
                                               .kl_on_device = scored != m_device_kl.end()});
    if (file.quality) {
      trial.kl = trial.kl_on_device ? scored->second : file.quality->kl;
    }
  }
  return m_trials[m_index.at(candidate)];
}

void Lab::run_block(std::vector<Candidate> candidates, const std::function<Probe(const Candidate&)>& probe,
                    const std::string& phase) {
  ++m_block;
  std::ranges::shuffle(candidates, m_random);
  if (phase == "search" && m_last) {
    // Starting with what is loaded saves a load, and the order that results (AB, BA) cancels steady drift.
    std::ranges::stable_partition(candidates, [&](auto& each) { return each.shares_load_with(*m_last); });
  }
  for (auto next = candidates.begin(); next != candidates.end();) {
    const Candidate first = *next;
    const auto end =
        std::stable_partition(next, candidates.end(), [&](auto& each) { return each.shares_load_with(first); });
    for (; next != end; ++next) {
      if (!has_failed(*next)) {
        take_sample(*next, probe(*next), phase);
        m_last = *next;
      }
    }
  }
}

void Lab::take_sample(const Candidate& candidate, Probe probe, const std::string& phase) {
  // Every trial gets both speeds, even one that races on only one of them.
  if (!has_tried(candidate) && (probe.prompt_tokens == 0 || probe.generate_tokens == 0)) {
    probe = short_probe(Part::turn);
  }
  for (int attempt = 1;; ++attempt) {
    Reading reading = m_rig.time(candidate, probe);
    m_used += Seconds(reading.spent_s);
    Sample& sample = reading.sample;
    sample.phase = phase;
    sample.block = m_block;
    sample.at_s = m_used.count();
    m_disturbed_in_a_row = sample.discarded.empty() ? 0 : m_disturbed_in_a_row + 1;
    // Load that never lets up is the condition of this device, and repeating would only spend the budget.
    const bool last_attempt = attempt == k_attempts || m_disturbed_in_a_row > 2 * k_attempts;
    if (last_attempt && sample.discarded == k_other_load) {
      sample.discarded.clear();
      ++m_kept_though_disturbed;
    }
    Trial& trial = open_trial(candidate);
    record(trial, reading);
    if (last_attempt && std::ranges::none_of(trial.samples, [](auto& each) { return each.discarded.empty(); }) &&
        reading.failure.empty()) {
      trial.status = sample.discarded;
    }
    after_reading();
    if (last_attempt || sample.discarded.empty()) {
      return;
    }
  }
}

void Lab::record(Trial& trial, const Reading& reading) {
  if (!reading.failure.empty()) {
    trial.status = reading.failure;
    return;
  }
  trial.samples.push_back(reading.sample);
  trial.load_log = reading.load_log;
  trial.peak_memory_bytes = std::max(trial.peak_memory_bytes, reading.peak_memory_bytes);
  trial.load_ms = trial.load_ms && reading.load_ms ? std::min(trial.load_ms, reading.load_ms) : reading.load_ms;
  if (reading.ceilings) {
    m_ceilings[trial.model] = *reading.ceilings;
  }
  if (reading.sample.discarded.empty()) {
    m_best_prefill_tok_s = std::max(m_best_prefill_tok_s, reading.sample.prefill_tok_s.value_or(0));
    m_best_decode_tok_s = std::max(m_best_decode_tok_s, reading.sample.decode_tok_s.value_or(0));
  }
}

void Lab::score_on_device(const Candidate& candidate, int tokens) {
  const Candidate kernels = kernels_of(candidate);
  if (m_device_kl.contains(kernels)) {
    return;
  }
  const Reading reading = m_rig.score(candidate, tokens);
  m_used += Seconds(reading.spent_s);
  if (!reading.kl) {
    open_trial(candidate).status = reading.failure;
    return;
  }
  m_device_kl[kernels] = *reading.kl;
  for (const auto& [tried, index] : m_index) {
    if (kernels_of(tried) == kernels) {
      m_trials[index].kl = reading.kl;
      m_trials[index].kl_on_device = true;
    }
  }
  after_reading();
}

void Lab::cool_down(Seconds limit) {
  m_used += Seconds(m_rig.cool_down(limit).spent_s);
}

Probe Lab::full_probe() const {
  if (m_facts.emulated) {
    return short_probe(Part::turn);
  }
  return {m_workload.prompt_tokens, m_workload.generate_tokens, m_workload.prompt_tokens};
}

Probe Lab::short_probe(Part part) const {
  constexpr double prefill_s = 0.6;
  constexpr double decode_s = 0.3;
  constexpr double slack = 3; // a contender gets the whole probe, and only a clear loser is cut short
  const auto tokens = [](double tok_s, double seconds, int step, int least, int most) {
    return std::min(std::max(static_cast<int>(tok_s * seconds) / step * step, least), most);
  };
  if (m_facts.emulated) {
    return {std::min(m_workload.prompt_tokens, 8), std::min(m_workload.generate_tokens, 3), 0};
  }
  Probe probe{.prompt_tokens = tokens(m_best_prefill_tok_s, prefill_s, 32, 64, m_workload.prompt_tokens),
              .generate_tokens = tokens(m_best_decode_tok_s, decode_s, 4, 8, m_workload.generate_tokens)};
  // The middle of the reply, where a turn's average token is.
  probe.depth = m_workload.prompt_tokens + (m_workload.generate_tokens - probe.generate_tokens) / 2;
  probe.prefill_limit_s = slack * (m_best_prefill_tok_s > 0 ? probe.prompt_tokens / m_best_prefill_tok_s : prefill_s);
  probe.decode_limit_s = slack * (m_best_decode_tok_s > 0 ? probe.generate_tokens / m_best_decode_tok_s : decode_s);
  probe.prompt_tokens = part == Part::decode ? 0 : probe.prompt_tokens;
  probe.generate_tokens = part == Part::prefill ? 0 : probe.generate_tokens;
  return probe;
}

std::optional<Ceilings> Lab::ceilings(const std::string& model) const {
  return m_ceilings.contains(model) ? std::optional(m_ceilings.at(model)) : std::nullopt;
}

std::vector<Trial> Lab::trials() const {
  std::vector<Trial> trials(m_trials.begin(), m_trials.end());
  for (Trial& trial : trials) {
    summarize(trial, m_workload);
    const auto limits = ceilings(trial.model);
    if (limits && trial.decode_tok_s) {
      trial.bandwidth_share = bandwidth_share(m_subjects.at(trial.model), *trial.decode_tok_s, *limits);
    }
    if (limits && trial.prefill_tok_s) {
      trial.compute_share = compute_share(m_subjects.at(trial.model), *trial.prefill_tok_s, *limits);
    }
  }
  return trials;
}

std::vector<std::string> Lab::notes() const {
  if (m_kept_though_disturbed == 0) {
    return {};
  }
  return {fmt::format("Other programs kept {} busy, so {} disturbed samples had to be kept and speeds may read low. "
                      "Close those programs and measure again.",
                      m_facts.name, m_kept_though_disturbed)};
}

} // namespace armdyno
