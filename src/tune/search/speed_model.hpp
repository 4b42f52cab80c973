#pragma once

#include "tune/search/space.hpp"

namespace armdyno {

// One account of a phase's speed everywhere in a Space.
struct Speeds {
  std::vector<double> of_setup, per_thread_step;  // by setup
  std::vector<double> of_placement, thread_steps; // by placement

  double log_tok_s(size_t setup, size_t placement) const {
    return of_setup[setup] + of_placement[placement] + per_thread_step[setup] * thread_steps[placement];
  }
};

// A Bayesian linear model of the logarithm of one phase's speed, so that every sample tells of all its factors at
// once. The file, the build, each setting and the placement have an effect each. Smaller ones let a file or a setting
// depend on the build and the threads, the clocks' caps have one, and a random walk takes up the device's drift.
class SpeedModel {
public:
  SpeedModel(const Space& space, Part part, const Workload& workload);

  // In the order that they were taken. Ignores one without this phase's speed.
  void learn(const Point& point, const Sample& sample);

  Speeds expected() const { return speeds_for(m_mean); }
  // As the samples so far allow, with the uncertainty multiplied by `boldness`.
  Speeds draw(std::mt19937& random, double boldness) const;

private:
  struct Term {
    size_t effect;
    double times = 1;
  };
  using Terms = std::vector<Term>;
  struct SetupTerms {
    Terms loading, context, per_thread_step;
  };

  // Makes it, if it is new, with this much doubt about its size.
  size_t effect(const std::string& name, double doubt);
  SetupTerms terms_of(const Candidate& setup);
  void update(const Terms& terms, double observed);
  Speeds speeds_for(const std::vector<double>& effects) const;

  Part m_part;
  const Workload& m_workload;
  std::map<std::string, size_t> m_effects;
  std::vector<SetupTerms> m_setups;
  std::vector<Terms> m_placements;
  std::vector<double> m_thread_steps;
  Terms m_drift;
  double m_drifted_at_s = 0;
  double m_first_caps_khz = 0;
  Terms m_last_caps;
  std::vector<double> m_mean;
  std::vector<std::vector<double>> m_root; // times its transpose, the effects' covariance
  double m_noise_squares;
  double m_noise_weight;
};

// Of all clusters; zero if the device does not show them.
double total_caps_khz(const Sample& sample);

} // namespace armdyno
