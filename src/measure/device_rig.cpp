#include "measure/device_rig.hpp"

#include "measure/placement.hpp"
#include "measure/replay.hpp"
#include "measure/validity.hpp"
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

// Without its timings.
Sample work_done(const TimeTurn::Reply& turn) {
  return {.prompt_tokens = turn.prefill.value_or(PartUsage()).tokens,
          .generate_tokens = turn.decode.value_or(PartUsage()).tokens,
          .ran_on_cpus = turn.cpus};
}

Sample timed_sample(const TimeTurn::Reply& turn, const Settings& settings) {
  Sample sample = work_done(turn);
  sample.discarded = misplacement(turn.cpus, settings);
  if (turn.decode) {
    sample.decode_tok_s = tok_s(*turn.decode);
    sample.discarded = sample.counts() ? disturbance(*turn.decode, settings.threads) : sample.discarded;
  }
  if (turn.prefill) {
    sample.prefill_tok_s = tok_s(*turn.prefill);
    sample.first_token_ms = turn.prefill->ms; // prefill ends with the first token's logits
    sample.discarded = sample.counts() ? disturbance(*turn.prefill, settings.batch_threads) : sample.discarded;
  }
  return sample;
}

} // namespace

Ceilings measure_ceilings(const Device& device, uint64_t bytes) {
  constexpr uint64_t past_any_cache = 400'000'000;
  const DeviceFacts& facts = device.facts;
  const uint64_t working_set = std::min({bytes, past_any_cache, facts.free_memory_bytes.value_or(bytes) / 4});
  return RunnerProcess(device, widest_build(facts))
      .ask(MeasureCeilings{working_set, facts.usable_cpus, fast_cores(facts).cpus});
}

DeviceRig::DeviceRig(Device device, const Subjects& subjects, Materials materials)
    : m_device(std::move(device)), m_subjects(subjects), m_materials(std::move(materials)),
      m_state(read_state(*m_device.transport)), m_starting_temperature_c(m_state.temperature_c()) {}

Reading DeviceRig::attempt(const Candidate& candidate, const std::function<void(Reading&)>& work) {
  Reading reading;
  Stopwatch clock;
  try {
    make_room(candidate);
    clock = Stopwatch(); // sending a file depends on the cable, and is not the search's time to spend
    work(reading);
  } catch (const TrialFailure& error) {
    if (const fs::path& file = m_subjects.at(candidate.model).path; !fs::exists(file)) {
      throw SystemError(file.string() + " was removed during the run",
                        "Repeat the command, which carries on from here.");
    }
    m_loaded.reset();
    reading = {.failure = error.failure};
  }
  reading.spent_s = clock.elapsed().count();
  return reading;
}

void DeviceRig::make_room(const Candidate& candidate) {
  if (m_loaded && !m_loaded->candidate.shares_load_with(candidate)) {
    m_loaded.reset();
  }
  const Subject& subject = m_subjects.at(candidate.model);
  const auto needed = least_memory_bytes(subject, candidate.settings);
  const auto free = m_device.facts.free_memory_bytes;
  if (free && needed + memory_reserve_bytes(m_device.facts) > *free && needed > m_materials.memory_budget_bytes) {
    throw TrialFailure(FailureKind::no_memory,
                       fmt::format("needs over {}, with {} free", format_bytes(needed), format_bytes(*free)));
  }
  try {
    if (!m_staged.contains(candidate.model)) {
      m_staged.emplace(candidate.model, m_device.transport->stage(subject.path));
    }
  } catch (const DeviceFull& full) {
    m_full = full;
    throw TrialFailure(FailureKind::no_storage, full.what());
  }
}

void DeviceRig::load(const Candidate& candidate) {
  if (m_loaded) {
    return;
  }
  const Build& build = usable_build(m_device.facts, candidate.build);
  auto runner = std::make_unique<RunnerProcess>(m_device, build);
  const auto report = runner->ask(LoadModel{m_staged.at(candidate.model), candidate.settings});
  if (const auto doubt = why_kleidiai_unproven(build, report.log)) {
    throw TrialFailure(*doubt);
  }
  m_loaded = {candidate, std::move(runner), report};
}

double& DeviceRig::prefill_rate(const Candidate& candidate) {
  const auto bears_on_prefill = [](const Knob& knob) {
    return knob.part == Part::prefill || knob.invalidates == Invalidates::model;
  };
  return m_prefill_rates[{candidate.model, candidate.build, only(candidate.settings, bears_on_prefill)}];
}

TimeTurn::Reply DeviceRig::run_turn(const Candidate& candidate, const Probe& probe) {
  auto turn = m_loaded->runner->ask(TimeTurn{candidate.settings, probe.cached, probe.prompt_tokens,
                                             probe.generate_tokens, probe.depth, probe.decode_limit_s * 1e3});
  if (turn.prefill) {
    prefill_rate(candidate) = tok_s(*turn.prefill);
  }
  return turn;
}

void DeviceRig::warm_up(const Candidate& candidate, const Probe& probe) {
  if (probe.prompt_tokens > 0 && prefill_rate(candidate) == 0) {
    run_turn(candidate, {.prompt_tokens = std::min(probe.prompt_tokens, k_least_prompt)});
  }
  // A new context takes page faults in its first prefill, which matter only if that is short. New threads need
  // nothing beyond the token that the runner gives them.
  m_loaded->warm &=
      only(m_loaded->candidate.settings, Invalidates::context) == only(candidate.settings, Invalidates::context);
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
    const auto run = [&](const Probe& affordable) {
      load(candidate);
      auto turn = run_turn(candidate, affordable);
      reading.peak_memory_bytes = turn.peak_memory_bytes;
      reading.load_log = m_loaded->report.log;
      return turn;
    };
    if (m_device.facts.emulated) {
      reading.sample = work_done(run({probe.prompt_tokens, probe.generate_tokens}));
      return;
    }
    const Subject& subject = m_subjects.at(candidate.model);
    if (!m_ceilings.contains(candidate.model)) {
      m_ceilings[candidate.model] = measure_ceilings(m_device, subject.file.bytes_per_token);
    }
    load(candidate);
    warm_up(candidate, probe);
    Probe affordable = probe;
    affordable.prompt_tokens = prompt_within(probe.prefill_limit_s, prefill_rate(candidate), probe.prompt_tokens);
    reading.sample = timed_sample(run(affordable), candidate.settings);
    reading.load_ms = m_loaded->report.load_ms;
    check_against_ceilings(subject, reading);
    add_state(reading.sample);
  });
}

Reading DeviceRig::replay(const Candidate& candidate, const Stretch& stretch) {
  m_loaded.reset();
  return attempt(candidate, [&](Reading& reading) {
    const auto lines = std::span(m_materials.script.value().lines).subspan(stretch.first, stretch.count);
    replay_requests(m_device, m_staged.at(candidate.model), candidate, lines, reading);
    for (Sample& sample : reading.requests) {
      if (m_device.facts.emulated) {
        sample.first_token_ms = sample.request_ms = std::nullopt;
      } else {
        add_state(sample);
      }
    }
  });
}

void DeviceRig::check_against_ceilings(const Subject& subject, Reading& reading) {
  Ceilings& ceilings = m_ceilings.at(subject.file.name);
  if (impossibility(reading.sample, subject, ceilings) != Flaw::none) {
    // The ceiling may be the disturbed measurement.
    const Ceilings again = measure_ceilings(m_device, subject.file.bytes_per_token);
    ceilings = {std::max(ceilings.memory_gb_s, again.memory_gb_s),
                std::max(ceilings.multiply_gop_s, again.multiply_gop_s)};
  }
  if (const Flaw flaw = impossibility(reading.sample, subject, ceilings); flaw != Flaw::none) {
    reading.sample.discarded = flaw;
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
  sample.awake = m_state.awake;
  sample.battery_saver = m_state.battery_saver;
  sample.discarded = sample.awake == false ? Flaw::asleep : sample.discarded;
  for (const auto& cluster : m_device.facts.clusters) {
    for (const auto& [read, saved] : {std::pair(&m_state.clock_khz, &sample.clock_khz),
                                      std::pair(&m_state.clock_limit_khz, &sample.clock_limit_khz)}) {
      if (const auto clock = read->find(cluster.cpus.at(0)); clock != read->end()) {
        saved->push_back(clock->second);
      }
    }
  }
}

Reading DeviceRig::score(const Candidate& candidate, int tokens) {
  const Subject& subject = m_subjects.at(candidate.model);
  const Quality& whole = subject.file.quality.value();
  const KvType kv_type = candidate.settings.kv_type;
  if (m_device.transport->is_this_machine() && candidate.build == widest_build(m_device.facts).name &&
      kv_type == KvType::f16) {
    return {.kl = whole.kl}; // these are the kernels that scored it
  }
  const Reference& reference = *m_materials.reference;
  const auto part =
      device_share(std::min(1.0, static_cast<double>(tokens) / whole.tokens), ggml_type_of(kv_type), candidate.model);
  const Quality here = score_file(reference, subject.path, part);
  Settings settings = candidate.settings;
  settings.ctx = scoring_context(reference, part.depth);
  const Scorer on_device = [&](const ScoreQuery& query) { return m_loaded->runner->ask(ScoreTokens{settings, query}); };
  auto reading = attempt(candidate, [&](Reading& scored) {
    load(candidate);
    scored.kl = kl_on_device(whole, here, score_with(reference, on_device, part));
  });
  m_loaded.reset(); // scoring leaves buffers that would count as a later turn's memory
  if (m_materials.script && kv_type != KvType::f16 && !reading.failure) {
    reading.agreement = check_answers(*m_materials.script, subject.path, candidate.model, kv_type).agreement;
  }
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
