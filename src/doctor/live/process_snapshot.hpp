#pragma once

#include "device/facts/state.hpp"

#include <set>

namespace armdyno::doctor {

constexpr double k_ticks_per_second = 100; // USER_HZ, the same on every Arm and x86 Linux

// A line of /proc/PID/stat, or of one of its threads.
struct TaskStat {
  std::string name;
  bool runnable = false;
  double ticks = 0; // of CPU time so far
  double major_faults = 0;
  int cpu = 0; // where it ran last
};
std::optional<TaskStat> parse_task_stat(std::string_view line);

struct ThreadSnapshot {
  TaskStat stat;
  std::vector<int> allowed_cpus;
};

struct ProcessSnapshot {
  double time_s = 0; // by the device's clock
  TaskStat process;
  std::map<int, ThreadSnapshot> threads;
  std::map<int, double> busy_ticks; // of everything on the device, by CPU
  std::optional<uint64_t> resident_bytes;
  std::optional<uint64_t> swapped_bytes;
  std::string cpuset; // empty if unreadable
  DeviceState device;
};

std::vector<std::string> snapshot_patterns(int pid);
// Leaves `device` empty. Empty if the process is gone.
std::optional<ProcessSnapshot> parse_snapshot(const DeviceFiles& files, int pid);

struct ModelLocation {
  std::string path;
  std::string file_system; // empty if unknown
};

// What a process has open. Android hides this from the shell unless the app is debuggable.
struct ProcessFiles {
  std::set<std::string> code; // mapped as executable, and still on disk
  std::vector<ModelLocation> models;
};

// `open_paths` has one path a line, from its descriptors and its command line.
ProcessFiles parse_process_files(std::string_view maps, std::string_view open_paths, std::string_view mounts);

} // namespace armdyno::doctor
