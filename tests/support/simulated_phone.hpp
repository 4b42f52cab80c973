#pragma once

#include "measure/placement.hpp"
#include "measure/rig.hpp"
#include "measure/subject.hpp"
#include "tune/aim.hpp"

#include <random>

namespace armdyno::testing {

// A file's cool speeds on the best build and the fast cores.
struct SimulatedFile {
  std::string name;
  uint64_t bytes = 0;
  double kl = 0;
  double prefill_tok_s = 0;
  double decode_tok_s = 0;
};

// A phone drawn from a seed: big and little cores, a cliff from too many threads, throttling that follows the power
// drawn, files and settings whose worth depends on the threads and the build, 5 to 20% noise on every sample, and slow
// drift. Its time is counted, not waited for.
class SimulatedPhone : public Rig {
public:
  SimulatedPhone(uint32_t seed, const std::vector<SimulatedFile>& files);

  Reading time(const Candidate& candidate, const Probe& probe) override;
  Reading replay(const Candidate& candidate, const Stretch& stretch) override;
  Reading score(const Candidate& candidate, int tokens) override;
  Reading cool_down(Seconds limit) override;

  // So that the files differ in speed by what they were given alone, on every build and with any threads.
  void drop_file_interactions();

  // The truth that a search is after: a turn's time once the heat has settled, without noise.
  double sustained_turn_s(const Candidate& candidate) const;
  // Over any number of each cluster's cores, which is more than a search is offered.
  Candidate true_best(double max_kl) const;
  // A frugal sweep: one cool turn for each point, both thread settings varied together, repacking and mapping left out.
  double exhaustive_sweep_s() const;

  DeviceFacts facts;
  Subjects subjects;
  double noise = 0;
  double kleidiai_q8_loss = 0.02; // added to Q8_0's KL
  double draft_gain = 1;          // in decode, from speculation; flash attention spoils it
  uint64_t killed_above_bytes = UINT64_MAX;

private:
  struct Speeds {
    double prefill_tok_s, decode_tok_s;
  };
  struct Factors {
    double prefill = 1, decode = 1;
    double with_threads = 0; // both are multiplied by a quarter of the threads, to this power
  };

  double uniform(double low, double high);
  std::vector<double> cores(int threads, const std::vector<int>& cpus) const;
  double power(int threads, const std::vector<int>& cpus) const;
  double clock(double heat) const;
  Speeds core_speeds(const Settings& settings, double clock) const;
  Speeds speeds(const Candidate& candidate, double heat, int prompt_tokens = Workload().prompt_tokens) const;
  bool runs(const Candidate& candidate) const;
  double kl(const Candidate& candidate) const;
  double load_s(const Candidate& candidate) const;
  void work(double seconds, double power);
  std::vector<Placement> every_placement() const;
  std::vector<Candidate> space_without_threads() const;

  std::mt19937 m_random;
  std::map<std::string, SimulatedFile> m_files;
  std::vector<double> m_core_speed;
  std::map<std::string, Factors> m_factors; // by build or setting
  double m_prefill_straggling, m_decode_straggling, m_memory_saturation, m_barrier, m_unpinned;
  int m_cliff_threads;
  double m_cliff, m_throttle_onset, m_throttle_depth, m_heat_lag_s;
  bool m_shows_caps; // some phones throttle where cpufreq does not see it
  Speeds m_reference{};
  double m_heat = 0; // 1 is where all cores at full clock would settle
  double m_drift = 0;
  std::optional<Candidate> m_loaded;
};

} // namespace armdyno::testing
