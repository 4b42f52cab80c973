#pragma once

#include "doctor/live/process_snapshot.hpp"

namespace armdyno::doctor {

// What a process did between its first snapshot and its last.
struct Activity {
  bool working = false; // otherwise nothing about its threads or their clocks means anything
  int busy_threads = 0;
  std::vector<std::string> idle_threads; // by name
  std::vector<int> allowed_cpus;         // to any busy thread; empty if unknown
  std::map<int, int> sightings;          // of busy threads, by CPU
  std::map<int, double> mean_clock_khz;  // of each CPU while a busy thread was on it
  double own_cores = 0;
  std::optional<double> others_cores; // what everything else took of the allowed CPUs
  double major_faults_per_s = 0;
};

// `snapshots` is not empty.
Activity summarize(const std::vector<ProcessSnapshot>& snapshots);

} // namespace armdyno::doctor
