#include "measure/device_rig.hpp"

#include "measure/placement.hpp"
#include "measure/validity.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/units.hpp"

namespace armdyno {
namespace {

constexpr int k_least_prompt = 8;
constexpr double k_warm_up_s = 0.4;

int prompt_within(double seconds, double tok_s, int wanted) {
  // Repacked kernels work on groups of tokens, and are slower on a remainder.
  const int affordable = static_cast<int>(std::min(seconds * tok_s, 1e6)) / k_least_prompt * k_least_prompt;
  return std::min(wanted, std::max(affordable, k_least_prompt));
}

double tok_s(const PartUsage& part) {
  return part.tokens * 1e3 / part.ms;
}

Sample sample_from(const Json& reply, const Settings& settings) {
  Sample sample{.ran_on_cpus = reply.at("cpus")};
  if (reply.contains("decode")) {
    const PartUsage decode = reply["decode"];
    sample.generate_tokens = decode.tokens;
    sample.decode_tok_s = tok_s(decode);
    sample.discarded = why_disturbed(decode, settings.threads);
  }
  if (reply.contains("prefill")) {
    const PartUsage prefill = reply["prefill"];
    sample.prompt_tokens = prefill.tokens;
    sample.prefill_tok_s = tok_s(prefill);
    sample.first_token_ms = prefill.ms; // prefill ends with the first token's logits
    if (sample.discarded.empty()) {
      sample.discarded = why_disturbed(prefill, settings.batch_threads);
    }
  }
  return sample;
}

} // namespace

Ceilings measure_ceilings(const Device& device, uint64_t bytes) {
  constexpr uint64_t past_any_cache = 400'000'000;
  return RunnerProcess(device, widest_build(device.facts))
      .ask({{"op", "ceilings"},
            {"bytes", std::min({bytes, past_any_cache, device.facts.free_memory_bytes.value_or(bytes) / 4})},
            {"cpus", device.facts.usable_cpus},
            {"fast_cpus", fast_cores(device.facts).cpus}});
}

DeviceRig::DeviceRig(Device device, const Subjects& subjects, std::shared_ptr<const Reference> reference)
    : m_device(std::move(device)), m_subjects(subjects), m_reference(std::move(reference)),
      m_state(read_state(*m_device.transport)), m_starting_temperature_c(m_state.temperature_c()) {}

Reading DeviceRig::attempt(const Candidate& candidate, const std::function<void(Reading&)>& work) {
  Reading reading;
  Stopwatch clock;
  try {
    if (!m_loaded || !m_loaded->candidate.shares_load_with(candidate)) {
      m_loaded.reset();
      const auto needed = least_memory_bytes(m_subjects.at(candidate.model), candidate.settings);
      const auto free = m_device.facts.free_memory_bytes;
      if (free && needed + memory_reserve_bytes(m_device.facts) > *free) {
        throw TrialFailure(
            fmt::format("does not fit: needs over {}, with {} free", format_bytes(needed), format_bytes(*free)));
      }
      // Sending a file depends on the cable, and is not the search's time to spend.
      stage(candidate.model);
      clock = Stopwatch();
      load(candidate);
    }
    work(reading);
  } catch (const TrialFailure& failure) {
    m_loaded.reset();
    reading = {.failure = failure.what()};
  }
  reading.spent_s = clock.elapsed().count();
  return reading;
}

const std::string& DeviceRig::stage(const std::string& model) {
  if (!m_staged.contains(model)) {
    try {
      m_staged[model] = m_device.transport->stage(m_subjects.at(model).path);
    } catch (const DeviceFull& full) {
      m_full = full;
      throw TrialFailure(fmt::format("does not fit: {}", full.what()));
    }
  }
  return m_staged.at(model);
}

void DeviceRig::load(const Candidate& candidate) {
  const Subject& subject = m_subjects.at(candidate.model);
  if (!m_device.facts.emulated && !m_ceilings.contains(candidate.model)) {
    m_ceilings[candidate.model] = measure_ceilings(m_device, subject.file.bytes_per_token);
  }
  const Build& build = usable_build(m_device.facts, candidate.build);
  auto runner = std::make_unique<RunnerProcess>(m_device, build);
  const Json report = runner->load(stage(candidate.model), candidate.settings);
  m_loaded = {candidate, std::move(runner), report.at("load_ms"), report.at("log")};
  if (const auto doubt = why_kleidiai_unproven(m_loaded->log); build.kleidiai && !doubt.empty()) {
    throw TrialFailure(doubt);
  }
}

double& DeviceRig::prefill_rate(const Candidate& candidate) {
  const Settings& all = candidate.settings;
  return m_prefill_rates[{candidate.model,
                          candidate.build,
                          {.batch_threads = all.batch_threads, .batch_cpus = all.batch_cpus, .repack = all.repack}}];
}

Json DeviceRig::run_turn(const Candidate& candidate, const Probe& probe) {
  Json reply = m_loaded->runner->ask({{"op", "time"},
                                      {"settings", candidate.settings},
                                      {"prompt", probe.prompt_tokens},
                                      {"generate", probe.generate_tokens},
                                      {"depth", probe.depth},
                                      {"decode_limit_ms", probe.decode_limit_s * 1e3}});
  if (reply.contains("prefill")) {
    prefill_rate(candidate) = tok_s(reply["prefill"]);
  }
  return reply;
}

void DeviceRig::warm_up(const Candidate& candidate, const Probe& probe) {
  if (probe.prompt_tokens > 0 && prefill_rate(candidate) == 0) {
    run_turn(candidate, {.prompt_tokens = std::min(probe.prompt_tokens, k_least_prompt)});
  }
  // A new context takes page faults in its first prefill, which matter only if that is short. New threads need
  // nothing beyond the token that the runner gives them.
  const Settings &last = m_loaded->candidate.settings, &next = candidate.settings;
  m_loaded->warm &= last.flash_attention == next.flash_attention && last.kv_type == next.kv_type &&
                    last.ubatch == next.ubatch && last.ctx == next.ctx;
  if (!m_loaded->warm && probe.prompt_tokens > 0) {
    if (probe.prompt_tokens < 2 * k_warm_up_s * prefill_rate(candidate)) {
      run_turn(candidate, {.prompt_tokens = probe.prompt_tokens});
    } else if (prefill_rate(candidate) * k_warm_up_s > k_least_prompt) {
      run_turn(candidate, {.prompt_tokens = prompt_within(k_warm_up_s, prefill_rate(candidate), probe.prompt_tokens)});
    }
    m_loaded->warm = true;
  }
  m_loaded->candidate = candidate;
}

Reading DeviceRig::time(const Candidate& candidate, const Probe& probe) {
  return attempt(candidate, [&](Reading& reading) {
    Probe affordable = probe;
    if (!m_device.facts.emulated) {
      warm_up(candidate, probe);
      affordable.prompt_tokens = prompt_within(probe.prefill_limit_s, prefill_rate(candidate), probe.prompt_tokens);
    }
    const Json reply = run_turn(candidate, affordable);
    reading.sample = sample_from(reply, candidate.settings);
    reading.peak_memory_bytes = reply.at("peak_memory_bytes");
    reading.load_log = m_loaded->log;
    if (m_device.facts.emulated) {
      reading.sample = {.prompt_tokens = reading.sample.prompt_tokens,
                        .generate_tokens = reading.sample.generate_tokens,
                        .ran_on_cpus = reading.sample.ran_on_cpus};
    } else {
      reading.load_ms = m_loaded->load_ms;
      check_against_ceilings(m_subjects.at(candidate.model), reading);
    }
    add_state(reading.sample);
  });
}

void DeviceRig::check_against_ceilings(const Subject& subject, Reading& reading) {
  Ceilings& ceilings = m_ceilings.at(subject.file.name);
  if (!why_impossible(reading.sample, subject, ceilings).empty()) {
    // The ceiling may be the disturbed measurement.
    const Ceilings again = measure_ceilings(m_device, subject.file.bytes_per_token);
    ceilings = {std::max(ceilings.memory_gb_s, again.memory_gb_s),
                std::max(ceilings.multiply_gop_s, again.multiply_gop_s)};
  }
  if (const auto reason = why_impossible(reading.sample, subject, ceilings); !reason.empty()) {
    reading.sample.discarded = reason;
  }
  reading.ceilings = ceilings;
}

void DeviceRig::add_state(Sample& sample) {
  // Asking a phone takes longer than a short sample does.
  if (m_state_age.elapsed() > Seconds(2)) {
    m_state = read_state(*m_device.transport);
    m_state_age = Stopwatch();
  }
  sample.temperature_c = m_state.temperature_c();
  for (const auto& cluster : m_device.facts.clusters) {
    if (const auto clock = m_state.clock_khz.find(cluster.cpus.at(0)); clock != m_state.clock_khz.end()) {
      sample.clock_khz.push_back(clock->second);
    }
  }
}

Reading DeviceRig::score(const Candidate& candidate, int tokens) {
  const Subject& subject = m_subjects.at(candidate.model);
  const Quality& whole = subject.file.quality.value();
  const double share = std::min(1.0, static_cast<double>(tokens) / whole.tokens);
  const double same_text_here = score_file(*m_reference, subject.path, share).kl;
  Settings settings = candidate.settings;
  settings.ctx = k_score_context;
  const Scorer on_device = [&](const ScoreQuery& query) {
    const Json reply = m_loaded->runner->ask({{"op", "score"},
                                              {"settings", settings},
                                              {"tokens", query.tokens},
                                              {"first_scored", query.first_scored},
                                              {"probes", query.probes}});
    if (std::ranges::any_of(reply.at("log_probs"), &Json::is_null)) {
      throw TrialFailure("its predictions on this device are not numbers");
    }
    return ScoreAnswer{reply.at("log_probs"), reply.at("best")};
  };
  auto reading = attempt(candidate, [&](Reading& scored) {
    // A part of the text shows what the device adds far more precisely than it shows the whole.
    scored.kl = std::max(0.0, whole.kl + score_with(*m_reference, on_device, share).kl - same_text_here);
  });
  m_loaded.reset(); // scoring leaves buffers that would count as a later turn's memory
  return reading;
}

Reading DeviceRig::cool_down(Seconds limit) {
  constexpr int moderate = 2;
  constexpr double always_cool_c = 40;
  constexpr double harmless_rise_c = 5;
  const auto is_hot = [&] {
    m_state = read_state(*m_device.transport);
    const double cool_c = std::max(always_cool_c, m_starting_temperature_c.value_or(0) + harmless_rise_c);
    return m_state.thermal_status.value_or(0) >= moderate || m_state.temperature_c().value_or(0) > cool_c;
  };
  const Stopwatch clock;
  if (!m_device.facts.emulated && limit > Seconds(0) && is_hot()) {
    Progress progress("Waiting for " + m_device.facts.name + " to cool", limit.count());
    do {
      interruptible_sleep(std::min(Seconds(3), limit - clock.elapsed()));
      progress.set(clock.elapsed().count());
    } while (clock.elapsed() < limit && is_hot());
  }
  return {.spent_s = clock.elapsed().count()};
}

} // namespace armdyno
