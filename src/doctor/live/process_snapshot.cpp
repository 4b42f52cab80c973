#include "doctor/live/process_snapshot.hpp"

#include "device/facts/kernel_text.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

namespace armdyno::doctor {
namespace {

constexpr size_t k_max_models = 16;

double count_in(std::string_view text) {
  return static_cast<double>(parse_number<uint64_t>(text).value_or(0));
}

std::map<int, double> parse_busy_ticks(std::string_view proc_stat) {
  std::map<int, double> ticks;
  for (const auto line : lines(proc_stat)) {
    // cpuN user nice system idle iowait irq softirq steal
    const auto fields = words(line);
    const auto cpu =
        fields.size() > 8 && fields[0].starts_with("cpu") ? parse_number<int>(fields[0].substr(3)) : std::nullopt;
    for (const size_t column : {1, 2, 3, 6, 7, 8}) {
      if (cpu) {
        ticks[*cpu] += count_in(fields[column]);
      }
    }
  }
  return ticks;
}

std::string file_system_of(std::string_view path, std::string_view mounts) {
  std::string type;
  size_t longest = 0;
  for (const auto line : lines(mounts)) {
    const auto fields = words(line);
    const auto folder = fields.size() < 3 ? "" : replace_all(std::string(fields[1]), "\\040", " ");
    if (!folder.empty() && folder.size() >= longest && path.starts_with(folder == "/" ? folder : folder + "/")) {
      longest = folder.size();
      type = fields[2];
    }
  }
  return type;
}

} // namespace

std::optional<TaskStat> parse_task_stat(std::string_view line) {
  // The name can hold spaces and brackets, so fields are counted from the last bracket.
  const size_t open = line.find('(');
  const size_t close = line.rfind(')');
  if (close == std::string_view::npos || open > close) {
    return {};
  }
  const auto fields = words(line.substr(close + 1));
  const auto field = [&](size_t number_in_proc_5) { return fields[number_in_proc_5 - 3]; };
  if (fields.size() < 37) {
    return {};
  }
  return TaskStat{.name = std::string(line.substr(open + 1, close - open - 1)),
                  .runnable = field(3) == "R",
                  .ticks = count_in(field(14)) + count_in(field(15)),
                  .major_faults = count_in(field(12)),
                  .cpu = parse_number<int>(field(39)).value_or(0)};
}

std::vector<std::string> snapshot_patterns(int pid) {
  std::vector<std::string> patterns{"/proc/uptime", "/proc/stat"};
  for (const char* name : {"stat", "task/*/stat", "task/*/status", "status", "cpuset"}) {
    patterns.push_back(fmt::format("/proc/{}/{}", pid, name));
  }
  return patterns;
}

std::optional<ProcessSnapshot> parse_snapshot(const DeviceFiles& files, int pid) {
  const auto folder = fmt::format("/proc/{}/", pid);
  const auto process = parse_task_stat(file_text(files, folder + "stat"));
  const auto uptime = words(file_text(files, "/proc/uptime"));
  const auto status = file_text(files, folder + "status");
  if (!process || uptime.empty() || field(status, "State").starts_with('Z')) {
    return {};
  }
  ProcessSnapshot snapshot{.time_s = parse_number<double>(uptime[0]).value_or(0),
                           .process = *process,
                           .busy_ticks = parse_busy_ticks(file_text(files, "/proc/stat")),
                           .resident_bytes = kilobyte_field(status, "VmRSS"),
                           .swapped_bytes = kilobyte_field(status, "VmSwap"),
                           .cpuset = std::string(file_text(files, folder + "cpuset"))};
  for (const auto& [path, text] : files) {
    if (!path.starts_with(folder + "task/") || !path.ends_with("/stat")) {
      continue;
    }
    const auto id = parse_number<int>(split(path, '/').end()[-2]);
    if (const auto stat = parse_task_stat(text); id && stat) {
      const auto own_status = file_text(files, fmt::format("{}task/{}/status", folder, *id));
      snapshot.threads[*id] = {*stat, parse_cpu_list(field(own_status, "Cpus_allowed_list"))};
    }
  }
  return snapshot;
}

ProcessFiles parse_process_files(std::string_view maps, std::string_view open_paths, std::string_view mounts) {
  ProcessFiles files;
  std::set<std::string_view> paths;
  for (const auto line : lines(maps)) {
    if (const size_t slash = line.find('/'); slash != std::string_view::npos) {
      paths.insert(line.substr(slash));
      if (line.substr(0, slash).contains(" r-xp ") && !line.ends_with(" (deleted)")) {
        files.code.emplace(line.substr(slash));
      }
    }
  }
  for (const auto line : lines(open_paths)) {
    paths.insert(line);
  }
  for (const auto path : paths) {
    if (path.starts_with('/') && lowercase(path).ends_with(".gguf") && files.models.size() < k_max_models) {
      files.models.push_back({std::string(path), file_system_of(path, mounts)});
    }
  }
  return files;
}

} // namespace armdyno::doctor
