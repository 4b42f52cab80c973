#include "tune/search/speed_model.hpp"

#include "device/builds.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

namespace armdyno {
namespace {

// How large each kind of effect may be before any sample: standard deviations on the log scale.
constexpr double k_any_speed = 10;
constexpr double k_file_or_instructions = 1;
constexpr double k_thread_count = 1.5; // one thread too many can cost a hundredfold
constexpr double k_cores = 0.15;
constexpr double k_kleidiai = 0.1;
constexpr double k_repacking = 0.5;
constexpr double k_context_setting = 0.06;
constexpr double k_interaction = 0.03;
// It lacks the kernels that make some types fast, so its samples say little about which file is the fastest.
constexpr double k_file_on_plain_build = 1;
constexpr double k_negligible = 0.005;
constexpr double k_short_prompt = 0.3;
constexpr double k_drift_per_step = 0.03;
constexpr double k_speed_per_clock = 1;
constexpr double k_least_drift_step_s = 15;
// Steps grow with the time gone by, which bounds their number.
constexpr double k_drift_step_growth = 0.02;

// The noise is learnt, from this guess, which counts as so many samples.
constexpr double k_first_noise = 0.1;
constexpr double k_first_noise_weight = 2;

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

} // namespace

SpeedModel::SpeedModel(const Space& space, Part part, const Workload& workload)
    : m_part(part), m_workload(workload), m_noise_squares(k_first_noise_weight * k_first_noise * k_first_noise),
      m_noise_weight(k_first_noise_weight) {
  for (const Candidate& setup : space.setups()) {
    m_setups.push_back(terms_of(setup));
  }
  const size_t middle = space.placements().size() / 2;
  const double usual_threads = space.placements()[middle].threads;
  for (const auto& [threads, cpus] : space.placements()) {
    m_placements.push_back({{effect("speed", k_any_speed)},
                            {effect(fmt::format("{} threads", threads), k_thread_count)},
                            {effect(fmt::format("{} threads on {}", threads, cpu_mask(cpus)), k_cores)}});
    m_thread_steps.push_back(std::log(threads / usual_threads));
  }
}

size_t SpeedModel::effect(const std::string& name, double doubt) {
  const auto [found, is_new] = m_effects.try_emplace(name, m_mean.size());
  if (is_new) {
    m_mean.push_back(0);
    m_root.emplace_back();
    for (auto& row : m_root) {
      row.resize(m_mean.size());
    }
    m_root.back().back() = doubt;
  }
  return found->second;
}

SpeedModel::SetupTerms SpeedModel::terms_of(const Candidate& setup) {
  const Build& build = find_build(setup.build);
  const std::string instructions = build.kleidiai ? build.base : build.name;
  SetupTerms terms;
  const auto add = [&](Terms& to, const std::string& name, double doubt) {
    to.push_back({effect(name, doubt)});
    terms.per_thread_step.push_back({effect(name + " with threads", std::min(doubt, k_interaction))});
  };
  add(terms.loading, "file " + setup.model, k_file_or_instructions);
  add(terms.loading, instructions, k_file_or_instructions);
  terms.loading.push_back(
      {effect(setup.model + " on " + build.name, build.base.empty() ? k_file_on_plain_build : k_interaction)});
  if (build.kleidiai) {
    add(terms.loading, "KleidiAI", k_kleidiai);
  }
  for (const Knob& knob : knobs()) {
    if (!knob.values.empty() && knob.differs(setup.settings, {}) && (knob.part == Part::turn || knob.part == m_part)) {
      const std::string name = knob.phrase(setup.settings);
      if (knob.invalidates == Invalidates::context) {
        add(terms.context, name, k_context_setting);
      } else if (knob.arithmetic == Arithmetic::changes) {
        add(terms.loading, name, k_repacking);
        terms.loading.push_back({effect(name + " for " + setup.model, k_repacking / 2)});
      } else {
        add(terms.loading, name, k_negligible);
      }
    }
  }
  return terms;
}

void SpeedModel::learn(const Point& point, const Sample& sample) {
  const auto tok_s = speed(sample, m_part, m_workload);
  if (!tok_s) {
    return;
  }
  if (sample.at_s > m_drifted_at_s + std::max(k_least_drift_step_s, k_drift_step_growth * sample.at_s)) {
    m_drift.push_back({effect(fmt::format("drift {}", m_drift.size()), k_drift_per_step)});
    m_drifted_at_s = sample.at_s;
  }
  // A short prompt shows only part of what attention and the micro-batch do to a whole one.
  const double shown =
      m_part == Part::prefill ? static_cast<double>(sample.prompt_tokens) / m_workload.new_tokens() : 1;
  const size_t placement = m_part == Part::prefill ? point.prefill : point.decode;
  Terms terms{{effect("short prompt", k_short_prompt), 1 - shown}};
  const auto add = [&](const Terms& more, double times) {
    for (const Term& term : more) {
      terms.push_back({term.effect, times});
    }
  };
  if (const double caps_khz = total_caps_khz(sample); caps_khz > 0) {
    m_first_caps_khz = m_first_caps_khz > 0 ? m_first_caps_khz : caps_khz;
    m_last_caps = {{effect("clock", k_speed_per_clock), std::log(caps_khz / m_first_caps_khz)}};
    terms.push_back(m_last_caps[0]);
  }
  add(m_drift, 1);
  add(m_placements[placement], 1);
  add(m_setups[point.setup].loading, 1);
  add(m_setups[point.setup].context, shown);
  add(m_setups[point.setup].per_thread_step, m_thread_steps[placement]);
  update(terms, std::log(*tok_s));
}

// Potter's square-root form of the Kalman update (1963), whose root gives draws without factoring anything.
void SpeedModel::update(const Terms& terms, double observed) {
  std::vector<double> projected(m_mean.size());
  double surprise = observed;
  for (const auto& [effect, times] : terms) {
    surprise -= times * m_mean[effect];
    for (size_t index = 0; index < projected.size(); ++index) {
      projected[index] += times * m_root[effect][index];
    }
  }
  const double noise = m_noise_squares / m_noise_weight;
  const double variance = dot(projected, projected) + noise;
  const double share_of_noise = noise / variance;
  for (size_t effect = 0; effect < m_mean.size(); ++effect) {
    const double gain = dot(m_root[effect], projected) / variance;
    m_mean[effect] += gain * surprise;
    const double shrinking = gain / (1 + std::sqrt(share_of_noise));
    for (size_t index = 0; index < projected.size(); ++index) {
      m_root[effect][index] -= shrinking * projected[index];
    }
  }
  // A surprise tells of the noise only as far as the prediction was sure.
  const double weight = share_of_noise * share_of_noise;
  m_noise_squares += weight * share_of_noise * surprise * surprise;
  m_noise_weight += weight;
}

Speeds SpeedModel::draw(std::mt19937& random, double boldness) const {
  std::vector<double> sources(m_mean.size());
  std::normal_distribution normal(0.0, boldness);
  std::ranges::generate(sources, [&] { return normal(random); });
  std::vector<double> effects = m_mean;
  for (size_t effect = 0; effect < effects.size(); ++effect) {
    effects[effect] += dot(m_root[effect], sources);
  }
  return speeds_for(effects);
}

Speeds SpeedModel::speeds_for(const std::vector<double>& effects) const {
  const auto sum = [&](const Terms& terms) {
    return std::accumulate(terms.begin(), terms.end(), 0.0,
                           [&](double total, const Term& term) { return total + term.times * effects[term.effect]; });
  };
  Speeds speeds{.thread_steps = m_thread_steps};
  for (const auto& [loading, context, per_thread_step] : m_setups) {
    speeds.of_setup.push_back(sum(loading) + sum(context));
    speeds.per_thread_step.push_back(sum(per_thread_step));
  }
  const double drift = sum(m_drift) + sum(m_last_caps);
  for (const Terms& placement : m_placements) {
    speeds.of_placement.push_back(sum(placement) + drift);
  }
  return speeds;
}

double total_caps_khz(const Sample& sample) {
  return std::reduce(sample.clock_limit_khz.begin(), sample.clock_limit_khz.end(), 0.0);
}

} // namespace armdyno
