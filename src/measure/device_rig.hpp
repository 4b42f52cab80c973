#pragma once

#include "device/facts/state.hpp"
#include "measure/rig.hpp"
#include "measure/runner_process.hpp"
#include "measure/script.hpp"
#include "measure/subject.hpp"
#include "quality/quality.hpp"

#include <functional>

namespace armdyno {

// Measures on a real device, with one runner in memory at a time. The caller holds the device's lease.
class DeviceRig : public Rig {
public:
  struct Materials {
    std::shared_ptr<const Reference> reference; // for score()
    std::optional<Script> script;               // for replay()
    uint64_t memory_budget_bytes = 0;           // may be more than is free, since Android makes room
  };

  DeviceRig(Device device, const Subjects& subjects, Materials materials);

  Reading time(const Candidate& candidate, const Probe& probe) override;
  Reading replay(const Candidate& candidate, const Stretch& stretch) override;
  Reading score(const Candidate& candidate, int tokens) override;
  Reading cool_down(Seconds limit) override;

  // Set once a file has found no room on the device. If nothing else could be measured, this is the cause.
  const std::optional<DeviceFull>& storage_error() const { return m_full; }

private:
  struct Loaded {
    Candidate candidate; // its settings are the last ones warmed up
    std::unique_ptr<RunnerProcess> runner;
    LoadModel::Reply report;
    bool warm = false;
  };

  Reading attempt(const Candidate& candidate, const std::function<void(Reading&)>& work);
  void make_room(const Candidate& candidate);
  void load(const Candidate& candidate);
  void warm_up(const Candidate& candidate, const Probe& probe);
  TimeTurn::Reply run_turn(const Candidate& candidate, const Probe& probe);
  double& prefill_rate(const Candidate& candidate);
  void check_against_ceilings(const Subject& subject, Reading& reading);
  void add_state(Sample& sample);

  Device m_device;
  const Subjects& m_subjects;
  Materials m_materials;
  std::map<std::string, std::string> m_staged; // paths on the device, by file
  std::optional<DeviceFull> m_full;
  std::optional<Loaded> m_loaded;
  std::map<Candidate, double> m_prefill_rates;
  std::map<std::string, Ceilings> m_ceilings; // by file
  DeviceState m_state;
  Stopwatch m_state_age;
  std::optional<double> m_starting_temperature_c;
};

// With a working set of this size, since caches hold part of a small model.
Ceilings measure_ceilings(const Device& device, uint64_t bytes);

} // namespace armdyno
