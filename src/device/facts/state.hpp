#pragma once

#include "device/transport/transport.hpp"

#include <map>
#include <optional>

namespace armdyno {

// What changes from minute to minute. Whatever could not be read is empty.
struct DeviceState {
  std::optional<double> cpu_temperature_c;
  std::optional<double> skin_temperature_c;
  std::optional<double> battery_temperature_c;
  std::optional<int> thermal_status;  // Android's: 0 none, 1 light, 2 moderate, 3 severe, up to 6
  std::map<int, int> clock_khz;       // by CPU
  std::map<int, int> clock_limit_khz; // scaling_max_freq
  std::map<int, std::string> governor;
  std::optional<bool> battery_saver;
  std::optional<bool> awake; // false while a phone is asleep or dozing, when its speeds are not those in use
  std::optional<uint64_t> free_memory_bytes;

  // The best single figure for how warm it is: CPU, else skin, else battery.
  std::optional<double> temperature_c() const;
};

// One round trip.
DeviceState read_state(Transport& transport);

// From sysfs and /proc files, and the output of Android's tools under /commands.
DeviceState parse_state(const DeviceFiles& files);

} // namespace armdyno
