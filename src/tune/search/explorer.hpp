#pragma once

#include "tune/search/heat.hpp"

namespace armdyno {

// Samples a Space by Thompson sampling, from a model of the speeds that also learns from all the lab's earlier samples.
class Explorer {
public:
  using Misses = std::function<std::vector<Miss>(const Trial&)>;

  // Tries only `setups`, and gives one up when a trial of it fails or has misses.
  Explorer(Lab& lab, const Aim& aim, const std::vector<Candidate>& setups, Misses misses);
  Explorer(const Explorer&) = delete;

  // Until that device time, or until little is left to gain.
  void explore(Seconds deadline);
  // For a candidate that something else has tried since.
  void note_outcome(const Candidate& tried);

  const Space& space() const { return m_space; }
  const Heat& heat() const { return m_heat; }
  // The goal's times as the samples showed them, and as they would be under sustained load.
  Forecast burst() const { return {m_space, m_work, m_prefill.expected(), m_decode.expected()}; }
  Forecast expected() const { return m_heat.sustained(burst()); }
  double expected_turns_per_s(const Point& point) const;
  // The point's setup as it was last sampled, or else the point itself.
  Candidate last_tried(const Point& point) const;

private:
  Forecast draw(double boldness);
  void learn(const Point& point, const Sample& sample);
  void learn_from_the_past();
  void take(const Point& point, const Probe& probe);
  void sample_on_one_load();
  void repeat_the_weightier_phase(const Point& point);
  bool is_done();

  Lab& m_lab;
  const Aim& m_aim;
  Misses m_misses;
  Space m_space;
  Work m_work;
  SpeedModel m_prefill, m_decode;
  Heat m_heat{m_space, m_lab.facts()};
  std::map<size_t, Point> m_last_tried; // by setup
  std::mt19937 m_random{1};
  int m_points = 0;
  int m_loads = 0;
};

} // namespace armdyno
