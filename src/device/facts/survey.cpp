#include "device/facts/survey.hpp"

#include "device/facts/kernel_text.hpp"
#include "device/lease.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <glob.h>

#include <algorithm>
#include <span>

namespace armdyno {
namespace {

const std::vector<std::string> k_surveyed{"/proc/cpuinfo",
                                          k_memory_files,
                                          "/proc/self/status",
                                          "/sys/devices/system/cpu/online",
                                          "/sys/devices/system/cpu/present",
                                          "/sys/devices/system/cpu/cpu[0-9]*/cpu_capacity",
                                          "/sys/devices/system/cpu/cpu[0-9]*/cpufreq/cpuinfo_max_freq"};

// The lines that a recording keeps of files that could identify a phone or its owner.
const std::map<std::string, std::vector<std::string_view>> k_recorded_keys{
    {"/proc/cpuinfo",
     {"processor", "Processor", "model name", "Features", "flags", "CPU implementer", "CPU architecture", "CPU variant",
      "CPU part", "CPU revision", "Hardware", "Model"}},
    {"/proc/self/status", {"Cpus_allowed_list"}},
    {"/commands/getprop",
     {"[ro.product.manufacturer]", "[ro.product.model]", "[ro.product.marketname]", "[ro.product.cpu.abilist]",
      "[ro.soc.model]", "[ro.board.platform]", "[ro.hardware]", "[ro.kernel.qemu]", "[ro.boot.qemu]",
      "[ro.build.version.release]"}}};

std::string anonymous(const std::string& path, const std::string& text) {
  const auto keys = k_recorded_keys.find(path);
  if (keys == k_recorded_keys.end()) {
    return text;
  }
  std::string kept;
  for (const auto line : lines(text)) {
    if (line.empty() || std::ranges::contains(keys->second, trim(line.substr(0, line.find(':'))))) {
      kept.append(line).push_back('\n');
    }
  }
  return kept;
}

void read_matches(const fs::path& folder, std::string_view pattern, DeviceFiles& into) {
  constexpr uint64_t max_bytes = 16U << 20U;
  std::string escaped;
  for (const char letter : folder.string()) {
    escaped += letter == '/' ? "/" : std::string{'\\', letter};
  }
  glob_t matches{};
  const std::unique_ptr<glob_t, decltype(&globfree)> guard(&matches, globfree);
  glob(escaped.append(pattern).c_str(), 0, nullptr, &matches);
  for (const std::string path : std::span(matches.gl_pathv, matches.gl_pathc)) {
    if (fs::is_regular_file(path)) {
      into[path.substr(folder.string().size())] = read_file(path, max_bytes);
    }
  }
}

} // namespace

DeviceFiles take_survey(Transport& transport, const std::string& work_dir) {
  auto storage = storage_script(work_dir);
  for (fs::path folder = work_dir; folder.has_relative_path(); folder = folder.parent_path()) { // it may not exist yet
    storage += " || " + storage_script(folder.parent_path());
  }
  auto survey = transport.probe(k_surveyed, {{"/commands/getprop", "getprop"},
                                             {"/commands/machine", "uname -m"},
                                             {"/commands/storage", storage},
                                             {"/commands/recovery", recovery_script(work_dir)}});
  std::erase_if(survey, [](auto& file) { return trim(file.second).empty(); });
  return survey;
}

void record_survey(const DeviceFiles& survey, const fs::path& folder) {
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
    throw InputError(folder.string() + " exists and is not an empty folder", "Give --record a new folder.");
  }
  for (const auto& [path, text] : survey) {
    if (!path.contains("..")) { // the device names these files
      write_file(folder / fs::path(path).relative_path(), anonymous(path, text));
    }
  }
}

DeviceFacts replay_survey(const fs::path& folder) {
  const auto root = fs::weakly_canonical(fs::absolute(folder));
  const auto patterns = join(k_surveyed, " ") + " /commands/*";
  DeviceFiles survey;
  for (const auto pattern : words(patterns)) {
    read_matches(root, pattern, survey);
  }
  const auto cpuinfo = (folder / "proc/cpuinfo").string();
  if (!survey.contains("/proc/cpuinfo")) {
    throw InputError(fmt::format("{} is not a recorded device: there is no file {}", folder.string(), cpuinfo),
                     "Make a recording with `armdyno devices --record DIR`, or save a device's /proc/cpuinfo there.");
  }
  auto facts = parse_facts(survey);
  if (facts.clusters.empty() || facts.arch.empty()) {
    throw InputError(cpuinfo + " does not list Arm or x86 processors with their features",
                     "Save the whole of the device's /proc/cpuinfo, as UTF-8 text.");
  }
  facts.serial = "replay";
  return facts;
}

} // namespace armdyno
