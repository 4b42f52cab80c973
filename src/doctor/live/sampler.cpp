#include "doctor/live/sampler.hpp"

#include "device/facts/kernel_text.hpp"
#include "doctor/binary/archive.hpp"
#include "doctor/binary/layout.hpp"
#include "doctor/binary/library.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno::doctor {
namespace {

constexpr Seconds k_window{3};
constexpr Seconds k_pause{0.25};
constexpr size_t k_least_snapshots = 4;
constexpr Seconds k_wait_for_idle{20};

// CPU time that each process takes during a short pause.
std::map<int, double> recent_ticks(const Device& device, const std::vector<int>& pids) {
  std::vector<std::string> paths;
  std::ranges::transform(pids, std::back_inserter(paths), [](int pid) { return fmt::format("/proc/{}/stat", pid); });
  const auto before = device.transport->read_files(paths);
  interruptible_sleep(2 * k_pause);
  const auto after = device.transport->read_files(paths);
  std::map<int, double> ticks;
  for (size_t index = 0; index < pids.size(); ++index) {
    const auto read = [&](auto& files) { return parse_task_stat(file_text(files, paths[index])).value_or(TaskStat{}); };
    ticks[pids[index]] = read(after).ticks - read(before).ticks;
  }
  return ticks;
}

bool is_system_code(const fs::path& path) {
  return !has_engine_name(path.filename().string()) &&
         std::ranges::any_of(
             std::array{"/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/", "/system/", "/apex/", "/vendor/", "/dev/"},
             [&](const char* folder) { return path.string().starts_with(folder); });
}

// Each keeps its name, which the verdicts quote.
std::vector<fs::path> pull_all(const Device& device, const std::vector<fs::path>& paths, const fs::path& folder) {
  std::vector<fs::path> copies;
  for (const auto& path : paths) {
    copies.push_back(folder / std::to_string(copies.size()) / path.filename());
    device.transport->pull(path, copies.back());
  }
  return copies;
}

} // namespace

bool is_package_name(std::string_view text) {
  const auto parts = split(text, '.');
  return parts.size() > 1 && std::ranges::all_of(parts, [](std::string_view part) {
           return !part.empty() && std::isalpha(static_cast<unsigned char>(part[0])) != 0 &&
                  std::ranges::all_of(part,
                                      [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
         });
}

std::optional<App> pull_package(const Device& device, const std::string& package) {
  constexpr std::string_view label = "package:";
  const auto listing = device.transport->shell("pm path " + shell_quote(package)).out;
  std::vector<fs::path> apks;
  for (const auto line : lines(listing)) {
    if (line.starts_with(label) && line.ends_with(".apk")) {
      apks.emplace_back(line.substr(label.size()));
    }
  }
  if (apks.empty()) {
    return {};
  }
  const TemporaryDirectory folder;
  return inspect_archive_files(pull_all(device, apks, folder.path()));
}

std::optional<int> find_process(const Device& device, const std::string& package) {
  const auto listing = device.transport->shell("ps -A -w -o PID,NAME").out;
  std::vector<int> pids;
  for (const auto line : lines(listing)) {
    // An app's other processes are called package:name.
    const auto fields = words(line);
    if (fields.size() == 2 && split(fields[1], ':')[0] == package) {
      pids.push_back(parse_number<int>(fields[0]).value_or(0));
    }
  }
  if (pids.size() < 2) {
    return pids.empty() ? std::nullopt : std::optional(pids[0]);
  }
  const auto ticks = recent_ticks(device, pids);
  return std::ranges::max(pids, {}, [&](int pid) { return ticks.at(pid); });
}

std::vector<ProcessSnapshot> sample_process(const Device& device, int pid) {
  Progress progress(fmt::format("Watching process {}", pid), k_window.count());
  std::vector<ProcessSnapshot> snapshots;
  for (const Stopwatch clock; clock.elapsed() < k_window || snapshots.size() < k_least_snapshots;) {
    auto snapshot = parse_snapshot(device.transport->read_files(snapshot_patterns(pid)), pid);
    if (!snapshot) {
      break;
    }
    snapshot->device = read_state(*device.transport);
    snapshots.push_back(std::move(*snapshot));
    progress.set(std::min(clock.elapsed(), k_window).count());
    interruptible_sleep(k_pause);
  }
  if (snapshots.empty()) {
    throw InputError(fmt::format("there is no process {} on {}", pid, device.facts.name),
                     "Check the id, and choose where to look with --device SERIAL or --device local.");
  }
  if (snapshots.size() < k_least_snapshots) {
    throw InputError(fmt::format("process {} ended while it was being watched", pid),
                     "Give it work for 5 seconds or more.");
  }
  return snapshots;
}

bool wait_until_idle(const Device& device, int pid) {
  const auto idle = [&] { return recent_ticks(device, {pid}).at(pid) < 0.2 * k_pause.count() * k_ticks_per_second; };
  if (idle()) {
    return true;
  }
  Progress progress("Waiting for the app to stop generating, so that our build has the device to itself",
                    k_wait_for_idle.count());
  for (const Stopwatch clock; clock.elapsed() < k_wait_for_idle; progress.set(clock.elapsed().count())) {
    if (idle()) {
      return true;
    }
  }
  return false;
}

ProcessIdentity identify_process(const Device& device, int pid) {
  const auto folder = fmt::format("/proc/{}", pid);
  const auto arguments = device.transport->shell(fmt::format("tr '\\0' '\\n' <{}/cmdline", folder)).out;
  ProcessIdentity identity;
  if (const auto name = arguments.substr(0, arguments.find_first_of(":\n"));
      device.facts.android && is_package_name(name)) {
    identity.package = name;
  }
  const auto as_owner = [&](const std::string& command) {
    return identity.package.empty() ? command : fmt::format("run-as {} {} || {}", identity.package, command, command);
  };
  const auto files = device.transport->probe(
      {folder + "/mounts"},
      {{"/maps", as_owner(fmt::format("cat {}/maps", folder))},
       {"/open", fmt::format("({}) | sed -n 's/.* -> //p'", as_owner(fmt::format("ls -l {}/fd/", folder)))}});
  identity.files =
      parse_process_files(file_text(files, "/maps"), fmt::format("{}\n{}", file_text(files, "/open"), arguments),
                          file_text(files, folder + "/mounts"));
  return identity;
}

App inspect_loaded_code(const Device& device, const ProcessFiles& files) {
  const bool local = device.transport->is_this_machine();
  std::vector<fs::path> paths;
  std::ranges::copy_if(files.code, std::back_inserter(paths), [&](const fs::path& path) {
    std::error_code unreadable;
    return !is_system_code(path) && (!local || is_regular_file(path, unreadable));
  });
  const TemporaryDirectory folder;
  App app = inspect_files(local ? paths : pull_all(device, paths, folder.path()));
  app.kind = App::Kind::process;
  return app;
}

} // namespace armdyno::doctor
