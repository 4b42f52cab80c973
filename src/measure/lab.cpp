#include "measure/lab.hpp"

#include "util/error.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno {
namespace {

constexpr int k_attempts = 3;

void apply_score(const Reading& score, Trial& trial) {
  trial.kl = score.kl;
  trial.kl_on_device = true;
  trial.agreement = score.agreement ? score.agreement : trial.agreement;
}

} // namespace

Lab::Lab(Rig& rig, DeviceFacts facts, const Subjects& subjects, Workload workload, uint32_t seed)
    : m_rig(rig), m_facts(std::move(facts)), m_subjects(subjects), m_workload(std::move(workload)), m_random(seed) {
  if (m_facts.emulated) {
    m_workload = {std::min(m_workload.prompt_tokens, 8), std::min(m_workload.generate_tokens, 3)};
  }
}

bool Lab::has_failed(const Candidate& candidate) const {
  return has_tried(candidate) && trial(candidate).failure;
}

bool Lab::has_speeds() const {
  return std::ranges::any_of(m_trials, [](const Trial& trial) {
    return std::ranges::any_of(trial.samples,
                               [](const Sample& each) { return each.first_token_ms || each.decode_tok_s; });
  });
}

Trial& Lab::open_trial(const Candidate& candidate) {
  if (m_index.try_emplace(candidate, m_trials.size()).second) {
    const ModelFile& file = m_subjects.at(candidate.model).file;
    Trial& trial = m_trials.emplace_back(Trial{.device = m_facts.serial,
                                               .model = candidate.model,
                                               .build = candidate.build,
                                               .settings = candidate.settings,
                                               .failure = file.failure,
                                               .emulated = m_facts.emulated,
                                               .file_bytes = file.bytes,
                                               .kl = file.quality ? std::optional(file.quality->kl) : std::nullopt,
                                               .agreement = file.agreement});
    if (const auto scored = m_scores.find(candidate.kernels()); scored != m_scores.end()) {
      apply_score(scored->second, trial);
    }
  }
  return m_trials[m_index.at(candidate)];
}

void Lab::run_block(std::vector<Candidate> candidates, const std::function<Probe(const Candidate&)>& probe,
                    Phase phase) {
  ++m_block;
  std::ranges::shuffle(candidates, m_random);
  if (phase == Phase::search && m_last) {
    // Starting with what is loaded saves a load, and the order that results (AB, BA) cancels steady drift.
    std::ranges::stable_partition(candidates, [&](auto& each) { return each.shares_load_with(*m_last); });
  }
  for (auto next = candidates.begin(); next != candidates.end();) {
    const Candidate first = *next;
    const auto end =
        std::stable_partition(next, candidates.end(), [&](auto& each) { return each.shares_load_with(first); });
    for (; next != end; ++next) {
      if (!open_trial(*next).failure) {
        take_sample(*next, probe(*next), phase);
        m_last = *next;
      }
    }
  }
}

void Lab::take_sample(const Candidate& candidate, Probe probe, Phase phase) {
  // Every trial gets both speeds, even one that races on only one of them.
  if (trial(candidate).samples.empty() && (probe.prompt_tokens == 0 || probe.generate_tokens == 0)) {
    probe = short_probe(Part::turn);
  }
  for (int attempt = 1;; ++attempt) {
    Reading reading = m_rig.time(candidate, probe);
    m_used += Seconds(reading.spent_s);
    Sample& sample = reading.sample;
    sample.phase = phase;
    sample.block = m_block;
    sample.at_s = m_used.count();
    refuse_sleeping_phone(sample);
    m_disturbed_in_a_row = sample.counts() ? 0 : m_disturbed_in_a_row + 1;
    // Load that never lets up is the condition of this device, and repeating would only spend the budget.
    const bool last_attempt = attempt == k_attempts || m_disturbed_in_a_row > 2 * k_attempts;
    if (last_attempt && sample.discarded == Flaw::other_load) {
      sample.discarded = Flaw::none;
      ++m_kept_though_disturbed;
    }
    Trial& trial = open_trial(candidate);
    record(trial, reading);
    if (!reading.failure) {
      trial.samples.push_back(sample);
      if (last_attempt && std::ranges::none_of(trial.samples, &Sample::counts)) {
        trial.failure = {FailureKind::unmeasurable, name_of(sample.discarded)};
      }
    }
    after_reading();
    if (last_attempt || sample.counts()) {
      return;
    }
  }
}

void Lab::replay_block(std::vector<Candidate> candidates, const Stretch& stretch, Phase phase) {
  std::ranges::shuffle(candidates, m_random);
  const int first_block = m_block + 1;
  m_block += stretch.count;
  m_last.reset();
  for (const Candidate& candidate : candidates) {
    Trial& trial = open_trial(candidate);
    if (trial.failure) {
      continue;
    }
    const Reading reading = m_rig.replay(candidate, stretch);
    m_used += Seconds(reading.spent_s);
    record(trial, reading);
    for (Sample sample : reading.requests) {
      sample.phase = phase;
      sample.block = first_block + sample.request.value();
      sample.at_s = m_used.count();
      refuse_sleeping_phone(sample);
      trial.samples.push_back(sample);
    }
    after_reading();
  }
}

// Android caps a sleeping phone's clocks and cores, so nothing that it measures is its speed.
void Lab::refuse_sleeping_phone(const Sample& sample) {
  m_asleep_in_a_row = sample.discarded == Flaw::asleep ? m_asleep_in_a_row + 1 : 0;
  if (m_asleep_in_a_row == k_attempts) {
    throw SystemError(m_facts.name + " fell asleep, and its speeds would not be an app's",
                      "Wake it, turn on Stay awake in its developer options, and repeat the command.");
  }
}

void Lab::record(Trial& trial, const Reading& reading) {
  if (reading.failure) {
    trial.failure = reading.failure;
    return;
  }
  trial.load_log = reading.load_log.empty() ? trial.load_log : reading.load_log;
  trial.peak_memory_bytes = std::max(trial.peak_memory_bytes, reading.peak_memory_bytes);
  trial.load_ms = trial.load_ms && reading.load_ms ? std::min(trial.load_ms, reading.load_ms)
                                                   : std::max(trial.load_ms, reading.load_ms);
  if (reading.ceilings) {
    m_ceilings[trial.model] = *reading.ceilings;
  }
  if (reading.sample.counts()) {
    m_best_prefill_tok_s = std::max(m_best_prefill_tok_s, reading.sample.prefill_tok_s.value_or(0));
    m_best_decode_tok_s = std::max(m_best_decode_tok_s, reading.sample.decode_tok_s.value_or(0));
  }
}

void Lab::score_on_device(const Candidate& candidate, int tokens) {
  const Candidate kernels = candidate.kernels();
  if (m_scores.contains(kernels)) {
    return;
  }
  const Reading reading = m_rig.score(candidate, tokens);
  m_used += Seconds(reading.spent_s);
  if (!reading.kl) {
    open_trial(candidate).failure = reading.failure;
    return;
  }
  m_scores[kernels] = reading;
  for (const auto& [tried, index] : m_index) {
    if (tried.kernels() == kernels) {
      apply_score(reading, m_trials[index]);
    }
  }
  after_reading();
}

void Lab::cool_down(Seconds limit) {
  m_used += Seconds(m_rig.cool_down(limit).spent_s);
}

Probe Lab::full_probe() const {
  return {.prompt_tokens = m_workload.new_tokens(),
          .generate_tokens = m_workload.generate_tokens,
          .depth = m_workload.prompt_tokens,
          .cached = m_workload.reused_tokens};
}

Probe Lab::short_probe(Part part) const {
  constexpr double prefill_s = 0.6;
  constexpr double decode_s = 0.3;
  constexpr double slack = 3; // a contender gets the whole probe, and only a clear loser is cut short
  const auto tokens = [](double tok_s, double seconds, int step, int least, int most) {
    return std::min(std::max(static_cast<int>(tok_s * seconds) / step * step, least), most);
  };
  Probe probe{.prompt_tokens = tokens(m_best_prefill_tok_s, prefill_s, 32, 64, m_workload.new_tokens()),
              .generate_tokens = tokens(m_best_decode_tok_s, decode_s, 4, 8, m_workload.generate_tokens),
              .cached = m_workload.reused_tokens};
  // The middle of the reply, where a turn's average token is.
  probe.depth = m_workload.prompt_tokens + (m_workload.generate_tokens - probe.generate_tokens) / 2;
  probe.prefill_limit_s = slack * (m_best_prefill_tok_s > 0 ? probe.prompt_tokens / m_best_prefill_tok_s : prefill_s);
  probe.decode_limit_s = slack * (m_best_decode_tok_s > 0 ? probe.generate_tokens / m_best_decode_tok_s : decode_s);
  probe.prompt_tokens = part == Part::decode ? 0 : probe.prompt_tokens;
  probe.generate_tokens = part == Part::prefill ? 0 : probe.generate_tokens;
  return probe;
}

Probe Lab::full_prompt_probe() const {
  Probe probe = short_probe(Part::turn);
  probe.prefill_limit_s *= static_cast<double>(m_workload.new_tokens()) / probe.prompt_tokens;
  probe.prompt_tokens = m_workload.new_tokens();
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
