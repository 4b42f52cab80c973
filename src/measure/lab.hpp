#pragma once

#include "measure/rig.hpp"
#include "measure/subject.hpp"
#include "results/estimates.hpp"

#include <deque>
#include <functional>
#include <random>

namespace armdyno {

// Schedules samples on one rig and keeps them, as trials. Given the same readings it asks the same questions.
class Lab {
public:
  // An emulator proves only that a candidate runs, so it gets a few tokens of the workload.
  Lab(Rig& rig, DeviceFacts facts, const Subjects& subjects, Workload workload, uint32_t seed);

  // One sample of each candidate that has not failed, in random order, those that share a load together.
  void run_block(std::vector<Candidate> candidates, const std::function<Probe(const Candidate&)>& probe, Phase phase);
  // Likewise, one replay of each. Every request is a block, so that it is compared only with itself.
  void replay_block(std::vector<Candidate> candidates, const Stretch& stretch, Phase phase);
  // Unless it has been scored there already. Sets the KL of every trial with the same kernels.
  void score_on_device(const Candidate& candidate, int tokens);
  void cool_down(Seconds limit);

  // The whole workload.
  Probe full_probe() const;
  // A second or so of that part, judged by the fastest speeds so far, at the workload's depth.
  Probe short_probe(Part part) const;
  // A short decode after the whole prompt.
  Probe full_prompt_probe() const;

  bool has_tried(const Candidate& candidate) const { return m_index.contains(candidate); }
  bool has_failed(const Candidate& candidate) const;
  // Of one that has been tried. Its figures are filled in only in trials().
  const Trial& trial(const Candidate& candidate) const { return m_trials[m_index.at(candidate)]; }
  size_t trial_index(const Candidate& candidate) const { return m_index.at(candidate); }
  std::vector<Trial> trials() const;
  std::optional<Ceilings> ceilings(const std::string& model) const;
  // What readers should know about the conditions, as sentences.
  std::vector<std::string> notes() const;

  // Whether any sample so far had a speed.
  bool has_speeds() const;
  int last_block() const { return m_block; }
  Seconds used() const { return m_used; }
  const DeviceFacts& facts() const { return m_facts; }
  const Subjects& subjects() const { return m_subjects; }
  const Workload& workload() const { return m_workload; }

  std::function<void()> after_reading = [] {};

private:
  Trial& open_trial(const Candidate& candidate);
  void take_sample(const Candidate& candidate, Probe probe, Phase phase);
  void record(Trial& trial, const Reading& reading);
  void refuse_sleeping_phone(const Sample& sample);

  Rig& m_rig;
  DeviceFacts m_facts;
  const Subjects& m_subjects;
  Workload m_workload;
  std::mt19937 m_random;
  std::deque<Trial> m_trials;
  std::map<Candidate, size_t> m_index;
  std::map<std::string, Ceilings> m_ceilings;
  std::map<Candidate, Reading> m_scores; // by file, build and the settings that change arithmetic
  std::optional<Candidate> m_last;
  int m_block = 0;
  Seconds m_used{0};
  double m_best_prefill_tok_s = 0;
  double m_best_decode_tok_s = 0;
  int m_disturbed_in_a_row = 0;
  int m_asleep_in_a_row = 0;
  int m_kept_though_disturbed = 0;
};

} // namespace armdyno
