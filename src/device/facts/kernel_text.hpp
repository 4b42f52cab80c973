#pragma once

#include "device/transport/transport.hpp"

#include <optional>
#include <string_view>
#include <vector>

// The small text formats of /proc, sysfs and Android's tools. Malformed text gives an empty result.
namespace armdyno {

constexpr int k_max_cpus = 4096;

// Without surrounding white space; empty if the file is missing.
std::string_view file_text(const DeviceFiles& files, const std::string& path);

// As in /sys/devices/system/cpu/cpu3/<name>.
std::string cpu_path(int cpu, std::string_view name);

// The value on the first line "key: value" with exactly this key.
std::string_view field(std::string_view text, std::string_view key);

// A field such as "MemAvailable: 1024 kB", in bytes.
std::optional<uint64_t> kilobyte_field(std::string_view text, std::string_view key);

// From getprop's lines, "[name]: [value]".
std::string_view android_property(std::string_view getprop, std::string_view name);

// "0-2,7" is 0, 1, 2 and 7.
std::vector<int> parse_cpu_list(std::string_view text);
std::string format_cpu_list(const std::vector<int>& cpus);

// The memory that a new program may take: MemAvailable, within a container's limit.
std::optional<uint64_t> available_memory_bytes(const DeviceFiles& files);
constexpr const char* k_memory_files = "/proc/meminfo /sys/fs/cgroup/memory.max";

struct Storage {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
};
std::string storage_script(const std::string& folder);
std::optional<Storage> parse_storage(std::string_view output);

} // namespace armdyno
