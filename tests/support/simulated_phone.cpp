#include "support/simulated_phone.hpp"

#include "device/builds.hpp"
#include "measure/bench.hpp"
#include "measure/placement.hpp"
#include "measure/runner_process.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <csignal>
#include <numeric>

namespace armdyno::testing {
namespace {

const Workload k_turn;

double turn_s(double prefill_tok_s, double decode_tok_s) {
  return k_turn.prompt_tokens / prefill_tok_s + k_turn.generate_tokens / decode_tok_s;
}

// Work is partly shared out as cores come free, and partly split evenly so that all wait for the slowest.
double joint_speed(const std::vector<double>& cores, double straggling) {
  return (1 - straggling) * std::accumulate(cores.begin(), cores.end(), 0.0) +
         straggling * static_cast<double>(cores.size()) * cores.back();
}

} // namespace

SimulatedPhone::SimulatedPhone(uint32_t seed, const std::vector<SimulatedFile>& files) : m_random(seed) {
  const std::vector<std::vector<int>> layouts{{4, 4}, {6, 2}, {4, 3, 1}, {3, 4, 1}, {4, 2, 2}, {4, 4, 1}};
  const std::vector<double> cluster_speeds{uniform(0.25, 0.6), 1, uniform(1.1, 1.35)};
  facts = {.serial = "simulated", .name = "simulated phone", .arch = "arm64", .features = {"dotprod", "fp16"}};
  for (const int size : layouts[m_random() % layouts.size()]) {
    Cluster cluster;
    for (int core = 0; core < size; ++core) {
      cluster.cpus.push_back(static_cast<int>(m_core_speed.size()));
      facts.usable_cpus.push_back(cluster.cpus.back());
      m_core_speed.push_back(cluster_speeds[facts.clusters.size()]);
    }
    // The kernel's figure is not the speed on these kernels.
    cluster.capacity = static_cast<int>(700 * m_core_speed.back() * uniform(0.8, 1.2));
    facts.clusters.push_back(cluster);
  }
  facts.builds = {"arm64-plain", "arm64-dotprod", "arm64-dotprod-kleidiai"};
  const bool has_i8mm = m_random() % 2 == 0;
  if (has_i8mm) {
    facts.features.emplace_back("i8mm");
    facts.builds.insert(facts.builds.end(), {"arm64-i8mm", "arm64-i8mm-kleidiai"});
  }
  m_factors = {{"arm64-plain", {uniform(0.2, 0.4), uniform(0.5, 0.7)}},
               {"arm64-dotprod", {has_i8mm ? uniform(0.6, 0.85) : 1, has_i8mm ? uniform(0.95, 1.03) : 1}},
               {"arm64-i8mm", {}},
               {"kleidiai", {uniform(0.85, 1.2), uniform(0.92, 1.1)}},
               {"no flash", {uniform(0.9, 1.15), uniform(0.9, 1.08), uniform(-0.06, 0.06)}},
               {"q8_0", {uniform(0.8, 1), uniform(0.9, 1.04), uniform(0, 0.06)}},
               {"64", {uniform(0.88, 1.03), 1, uniform(-0.08, 0)}},
               {"128", {uniform(0.95, 1.05), 1, uniform(-0.04, 0)}},
               {"no repack", {uniform(0.35, 0.6), uniform(0.75, 0.95)}}};
  m_prefill_straggling = uniform(0.2, 0.6);
  m_decode_straggling = uniform(0.6, 0.95);
  m_memory_saturation = uniform(1.5, 4);
  m_barrier = uniform(0.005, 0.03);
  m_unpinned = uniform(0.8, 1);
  m_cliff_threads = static_cast<int>(m_core_speed.size() - m_random() % 2);
  m_cliff = std::exp(uniform(std::log(1.4), std::log(100)));
  m_throttle_onset = uniform(0.3, 0.7);
  m_throttle_depth = uniform(0.1, 0.5);
  m_heat_lag_s = uniform(30, 120);
  noise = uniform(0.05, 0.2);
  m_shows_caps = m_random() % 4 > 0;
  m_reference = core_speeds(default_settings(facts, 0), 1);
  for (const auto& file : files) {
    m_files[file.name] = file;
    m_factors[file.name] = {1, 1, uniform(-0.08, 0.08)};
    m_factors["kleidiai " + file.name] = {uniform(0.93, 1.07), uniform(0.95, 1.05)};
    subjects[file.name].file = {.name = file.name,
                                .method = "stock",
                                .bytes = file.bytes,
                                .bytes_per_token = file.bytes,
                                .quality = {{file.kl}}};
  }
  // Only some types have kernels for each instruction set, so the plain build ranks the files otherwise.
  for (const auto& file : files) {
    m_factors["arm64-plain " + file.name] = {std::exp(uniform(-1, 0.3)), std::exp(uniform(-0.8, 0.2))};
    m_factors["arm64-dotprod " + file.name] = {has_i8mm ? uniform(0.9, 1.1) : 1};
  }
}

void SimulatedPhone::drop_file_interactions() {
  for (const auto& [name, file] : m_files) {
    for (const char* build : {"", "kleidiai ", "arm64-plain ", "arm64-dotprod "}) {
      m_factors.erase(build + name);
    }
  }
}

double SimulatedPhone::uniform(double low, double high) {
  return std::uniform_real_distribution(low, high)(m_random);
}

std::vector<double> SimulatedPhone::cores(int threads, const std::vector<int>& cpus) const {
  std::vector<double> speeds;
  for (const int cpu : cpus.empty() ? facts.usable_cpus : cpus) {
    speeds.push_back(m_core_speed[cpu]);
  }
  std::ranges::sort(speeds, std::greater());
  speeds.resize(threads);
  return speeds;
}

double SimulatedPhone::power(int threads, const std::vector<int>& cpus) const {
  const auto squares = [](const std::vector<double>& speeds) {
    return std::inner_product(speeds.begin(), speeds.end(), speeds.begin(), 0.0);
  };
  return squares(cores(threads, cpus)) / squares(m_core_speed);
}

double SimulatedPhone::clock(double heat) const {
  return 1 - m_throttle_depth * std::max(0.0, heat - m_throttle_onset) / (1 - m_throttle_onset);
}

SimulatedPhone::Speeds SimulatedPhone::core_speeds(const Settings& settings, double clock) const {
  const auto placement_factor = [&](int threads, const std::vector<int>& cpus, double cliff) {
    const bool may_wander = (cpus.empty() || cpus == facts.usable_cpus) && threads <= fast_cores(facts).threads;
    return (may_wander ? m_unpinned : 1) / (threads >= m_cliff_threads ? cliff : 1);
  };
  const double prefill = clock * joint_speed(cores(settings.batch_threads, settings.batch_cpus), m_prefill_straggling);
  const double arithmetic = clock * joint_speed(cores(settings.threads, settings.cpus), m_decode_straggling);
  const double decode = std::pow(std::pow(arithmetic, -4) + std::pow(m_memory_saturation, -4), -0.25) /
                        (1 + m_barrier * settings.threads);
  return {prefill * placement_factor(settings.batch_threads, settings.batch_cpus, std::pow(m_cliff, 0.25)),
          decode * placement_factor(settings.threads, settings.cpus, m_cliff)};
}

SimulatedPhone::Speeds SimulatedPhone::speeds(const Candidate& candidate, double heat, int prompt_tokens) const {
  const Settings& settings = candidate.settings;
  const Build& build = find_build(candidate.build);
  const Speeds raw = core_speeds(settings, clock(heat));
  Speeds result{m_files.at(candidate.model).prefill_tok_s * raw.prefill_tok_s / m_reference.prefill_tok_s,
                m_files.at(candidate.model).decode_tok_s * raw.decode_tok_s / m_reference.decode_tok_s};
  const auto apply = [&](const std::string& name, double in_prefill = 1, double in_decode = 1) {
    if (const auto found = m_factors.find(name); found != m_factors.end()) {
      const auto [prefill, decode, with_threads] = found->second;
      result.prefill_tok_s *= std::pow(prefill * std::pow(settings.batch_threads / 4.0, with_threads), in_prefill);
      result.decode_tok_s *= std::pow(decode * std::pow(settings.threads / 4.0, with_threads), in_decode);
    }
  };
  apply(candidate.model);
  const std::string instructions = build.kleidiai ? build.base : build.name;
  apply(instructions);
  apply(instructions + " " + candidate.model);
  apply(build.kleidiai ? "kleidiai" : "");
  apply(build.kleidiai ? "kleidiai " + candidate.model : "");
  apply(settings.repack ? "" : "no repack");
  // A short prompt hides most of attention's part, and any micro-batch that holds it whole.
  const double share_of_prompt = static_cast<double>(prompt_tokens) / k_turn.prompt_tokens;
  apply(settings.flash_attention ? "" : "no flash", share_of_prompt);
  apply(name_of(settings.kv_type), share_of_prompt);
  apply(std::to_string(std::bit_ceil<unsigned>(std::clamp(prompt_tokens, 64, settings.ubatch))), 1, 0);
  return result;
}

bool SimulatedPhone::runs(const Candidate& candidate) const {
  return !find_build(candidate.build).kleidiai ||
         (candidate.settings.repack && (candidate.model == "Q4_0" || candidate.model == "Q8_0"));
}

double SimulatedPhone::kl(const Candidate& candidate) const {
  const bool rerounded = candidate.model == "Q8_0" && find_build(candidate.build).kleidiai;
  return m_files.at(candidate.model).kl + (rerounded ? kleidiai_q8_loss : 0);
}

double SimulatedPhone::load_s(const Candidate& candidate) const {
  return 0.3 + static_cast<double>(m_files.at(candidate.model).bytes) / 1e9;
}

void SimulatedPhone::work(double seconds, double power) {
  m_heat += (power * clock(m_heat) - m_heat) * (1 - std::exp(-seconds / m_heat_lag_s));
  const double memory = std::exp(-seconds / 30);
  m_drift = m_drift * memory + std::normal_distribution(0.0, 0.03)(m_random) * std::sqrt(1 - memory * memory);
}

Reading SimulatedPhone::time(const Candidate& candidate, const Probe& probe) {
  Reading reading{.spent_s = 0.05};
  if (!m_loaded || !m_loaded->shares_load_with(candidate)) {
    reading.spent_s += load_s(candidate) + 0.4;
    work(reading.spent_s, 0.2);
  } else if (probe.prompt_tokens > 0 &&
             only(m_loaded->settings, Invalidates::context) != only(candidate.settings, Invalidates::context)) {
    reading.spent_s += 0.4; // to warm a new context up
  }
  m_loaded = candidate;
  if (!runs(candidate)) {
    reading.failure = {FailureKind::not_used};
    return reading;
  }
  const auto run_part = [&](int wanted, int least, double limit_s, double tok_s, double drawn, int& done) {
    tok_s *= std::exp(m_drift + std::normal_distribution(0.0, noise)(m_random));
    done = std::min<double>(wanted, std::max<double>(least, limit_s * tok_s));
    reading.spent_s += done / tok_s;
    work(done / tok_s, drawn);
    return tok_s;
  };
  const Settings& settings = candidate.settings;
  Sample& sample = reading.sample;
  if (probe.prompt_tokens > 0) {
    sample.prefill_tok_s = run_part(probe.prompt_tokens, 8, probe.prefill_limit_s,
                                    speeds(candidate, m_heat, probe.prompt_tokens).prefill_tok_s,
                                    power(settings.batch_threads, settings.batch_cpus), sample.prompt_tokens);
  }
  if (probe.generate_tokens > 0) {
    sample.decode_tok_s =
        run_part(probe.generate_tokens, 1, probe.decode_limit_s, speeds(candidate, m_heat).decode_tok_s,
                 power(settings.threads, settings.cpus), sample.generate_tokens);
  }
  sample.temperature_c = 30 + 50 * m_heat;
  constexpr int step_khz = 100'000;
  sample.clock_limit_khz = {step_khz * static_cast<int>(std::lround(25 * (m_shows_caps ? clock(m_heat) : 1)))};
  const uint64_t weights = m_files.at(candidate.model).bytes;
  reading.peak_memory_bytes = weights + (settings.mmap && settings.repack ? weights / 2 : 0) +
                              (settings.kv_type == KvType::f16 ? 100'000'000 : 55'000'000);
  if (reading.peak_memory_bytes > killed_above_bytes) {
    return {.spent_s = reading.spent_s, .failure = failure_of_exit(128 + SIGKILL, "")};
  }
  return reading;
}

Reading SimulatedPhone::replay(const Candidate& candidate, const Stretch& stretch) {
  m_loaded.reset();
  const Reading turn = time(candidate, {});
  Reading reading{.spent_s = turn.spent_s, .failure = turn.failure, .peak_memory_bytes = turn.peak_memory_bytes};
  const Settings& settings = candidate.settings;
  const double drafting = settings.speculation.kind == Drafter::none ? 1
                          : settings.flash_attention                 ? 0.6 * draft_gain
                                                                     : draft_gain;
  for (int request = 0; request < stretch.count && !reading.failure; ++request) {
    const Speeds now = speeds(candidate, m_heat);
    const double seconds = turn_s(now.prefill_tok_s, now.decode_tok_s * drafting) *
                           std::exp(std::normal_distribution(0.0, noise)(m_random));
    work(seconds, power(settings.threads, settings.cpus));
    reading.spent_s += seconds;
    reading.requests.push_back({.first_token_ms = 1e3 * k_turn.prompt_tokens / now.prefill_tok_s,
                                .request = request,
                                .request_ms = 1e3 * seconds});
  }
  return reading;
}

Reading SimulatedPhone::score(const Candidate& candidate, int tokens) {
  const double seconds = 2 * tokens / speeds(candidate, m_heat).prefill_tok_s;
  work(seconds, power(candidate.settings.batch_threads, candidate.settings.batch_cpus));
  m_loaded.reset();
  return {.spent_s = seconds, .kl = kl(candidate)};
}

Reading SimulatedPhone::cool_down(Seconds limit) {
  Reading reading;
  for (; reading.spent_s + 1 < limit.count() && m_heat > 0.2; reading.spent_s += 1) {
    work(1, 0);
  }
  return reading;
}

double SimulatedPhone::sustained_turn_s(const Candidate& candidate) const {
  const Settings& settings = candidate.settings;
  const double prefill_power = power(settings.batch_threads, settings.batch_cpus);
  const double decode_power = power(settings.threads, settings.cpus);
  double heat = 0.5;
  double seconds = 0;
  for (int step = 0; step < 8; ++step) {
    const Speeds now = speeds(candidate, heat);
    seconds = turn_s(now.prefill_tok_s, now.decode_tok_s);
    const double prefill_share = k_turn.prompt_tokens / now.prefill_tok_s / seconds;
    heat = std::midpoint(heat, std::lerp(decode_power, prefill_power, prefill_share) * clock(heat));
  }
  return seconds;
}

std::vector<Candidate> SimulatedPhone::space_without_threads() const {
  std::vector<Candidate> space;
  for (const auto& [name, file] : m_files) {
    for (const auto& build : facts.builds) {
      for (const auto& [flash, kv] :
           {std::pair(true, KvType::f16), std::pair(false, KvType::f16), std::pair(true, KvType::q8_0)}) {
        for (const int ubatch : {64, 128, 512}) {
          space.push_back({name, build, {.flash_attention = flash, .kv_type = kv, .ubatch = ubatch}});
        }
      }
    }
  }
  std::erase_if(space, [&](auto& each) { return !runs(each); });
  return space;
}

std::vector<Placement> SimulatedPhone::every_placement() const {
  std::vector<Placement> all{{0}};
  for (const Cluster& cluster : facts.clusters) {
    for (Placement placement : std::vector(all)) {
      for (const int cpu : cluster.cpus) {
        ++placement.threads;
        placement.cpus.push_back(cpu);
        all.push_back(placement);
      }
    }
  }
  all.erase(all.begin());
  return all;
}

Candidate SimulatedPhone::true_best(double max_kl) const {
  Candidate winner;
  double best = HUGE_VAL;
  const auto options = every_placement();
  for (Candidate candidate : space_without_threads()) {
    if (kl(candidate) > max_kl) {
      continue;
    }
    std::vector<Speeds> cool;
    for (const Placement& option : options) {
      candidate.settings = placed(candidate.settings, option, option, facts);
      cool.push_back(speeds(candidate, 0));
    }
    // The later options are the faster, and rule most others out.
    for (size_t pair = options.size() * options.size(); pair-- > 0;) {
      const size_t decode = pair / options.size();
      const size_t prefill = pair % options.size();
      if (turn_s(cool[prefill].prefill_tok_s, cool[decode].decode_tok_s) < best) {
        candidate.settings = placed(candidate.settings, options[decode], options[prefill], facts);
        if (const double seconds = sustained_turn_s(candidate); seconds < best) {
          best = seconds;
          winner = candidate;
        }
      }
    }
  }
  return winner;
}

double SimulatedPhone::exhaustive_sweep_s() const {
  constexpr double given_up_after_s = 60;
  double total = 0;
  for (Candidate candidate : space_without_threads()) {
    for (const Placement& option : placements(facts)) {
      candidate.settings = placed(candidate.settings, option, option, facts);
      const Speeds cool = speeds(candidate, 0);
      total += std::min(turn_s(cool.prefill_tok_s, cool.decode_tok_s), given_up_after_s);
    }
  }
  return total;
}

} // namespace armdyno::testing
