#include "device/facts/kernel_text.hpp"

#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno {

std::string_view file_text(const DeviceFiles& files, const std::string& path) {
  const auto found = files.find(path);
  return found == files.end() ? std::string_view() : trim(found->second);
}

std::string cpu_path(int cpu, std::string_view name) {
  return fmt::format("/sys/devices/system/cpu/cpu{}/{}", cpu, name);
}

std::string_view field(std::string_view text, std::string_view key) {
  for (const auto line : lines(text)) {
    if (const size_t colon = line.find(':'); colon != std::string_view::npos && trim(line.substr(0, colon)) == key) {
      return trim(line.substr(colon + 1));
    }
  }
  return {};
}

std::optional<uint64_t> kilobyte_field(std::string_view text, std::string_view key) {
  const auto parts = words(field(text, key));
  const auto kilobytes = parts.empty() ? std::nullopt : parse_number<uint64_t>(parts[0]);
  return kilobytes ? std::optional(*kilobytes * 1024) : std::nullopt;
}

std::string_view android_property(std::string_view getprop, std::string_view name) {
  const auto value = field(getprop, fmt::format("[{}]", name));
  return value.size() < 2 ? std::string_view() : value.substr(1, value.size() - 2);
}

std::vector<int> parse_cpu_list(std::string_view text) {
  std::vector<int> cpus;
  for (const auto range : split(text, ',')) {
    const auto ends = split(range, '-');
    const auto first = ends.empty() ? std::nullopt : parse_number<int>(ends.front());
    const auto last = ends.empty() ? std::nullopt : parse_number<int>(ends.back());
    if (!first || !last || ends.size() > 2 || *last >= k_max_cpus || (!cpus.empty() && *first <= cpus.back())) {
      return {};
    }
    for (int cpu = *first; cpu <= *last; ++cpu) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

std::string format_cpu_list(const std::vector<int>& cpus) {
  std::vector<std::string> ranges;
  for (auto first = cpus.begin(); first != cpus.end();) {
    auto last = std::adjacent_find(first, cpus.end(), [](int a, int b) { return b != a + 1; });
    last -= last == cpus.end() ? 1 : 0;
    ranges.push_back(first == last ? std::to_string(*first) : fmt::format("{}-{}", *first, *last));
    first = last + 1;
  }
  return join(ranges, ",");
}

std::optional<uint64_t> available_memory_bytes(const DeviceFiles& files) {
  const auto available = kilobyte_field(file_text(files, "/proc/meminfo"), "MemAvailable");
  const auto limit = parse_number<uint64_t>(file_text(files, "/sys/fs/cgroup/memory.max"));
  return available && limit ? std::min(available, limit) : available;
}

std::string storage_script(const std::string& folder) {
  return "stat -f -c '%S %b %a' " + shell_quote(folder);
}

std::optional<Storage> parse_storage(std::string_view output) {
  const auto parts = words(output);
  if (parts.size() != 3) {
    return std::nullopt;
  }
  const auto block = parse_number<uint64_t>(parts[0]);
  const auto total = parse_number<uint64_t>(parts[1]);
  const auto free = parse_number<uint64_t>(parts[2]);
  return block && total && free ? std::optional(Storage{*block * *total, *block * *free}) : std::nullopt;
}

} // namespace armdyno
