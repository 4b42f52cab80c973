#include "device/facts/state.hpp"

#include "device/facts/kernel_text.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

// Dead sensors read 0, -99.9, -273 or NaN.
void keep_hottest(std::optional<double>& hottest, std::optional<double> reading, double scale = 1) {
  if (reading && *reading * scale > -30 && *reading * scale < 130 && *reading != 0) {
    hottest = std::max(hottest, std::optional(*reading * scale));
  }
}

std::string_view between(std::string_view text, std::string_view opening, char closing) {
  const size_t start = text.find(opening);
  text = start == std::string_view::npos ? "" : text.substr(start + opening.size());
  return text.substr(0, text.find(closing));
}

// The block of cached temperatures comes first and can be hours old, so only the HAL's counts.
void read_thermal_service(std::string_view dump, DeviceState& state) {
  if (field(dump, "IsStatusOverride") != "true") {
    state.thermal_status = parse_number<int>(field(dump, "Thermal Status"));
  }
  const size_t current = std::min(dump.find("Current temperatures from HAL:"), dump.size());
  for (const auto line : lines(dump.substr(current))) {
    if (!trim(line).starts_with("Temperature{")) {
      continue;
    }
    const auto value = parse_number<double>(between(line, "mValue=", ','));
    const auto name = between(line, "mName=", ',');
    // Samsung's SDHMS numbers its types from 1, but names each sensor after its type.
    const auto type = name.starts_with("TYPE_") ? name : between(line, "mType=", ',');
    if (type == "0" || type == "TYPE_CPU") {
      keep_hottest(state.cpu_temperature_c, value);
    } else if (type == "2" || type == "TYPE_BATTERY") {
      keep_hottest(state.battery_temperature_c, value);
    } else if (type == "3" || type == "TYPE_SKIN") {
      keep_hottest(state.skin_temperature_c, value);
    }
  }
}

bool is_cpu_sensor(const std::string& name) {
  // Qualcomm lists its trip points, fixed at 95 degrees, as zones named cpu-hw-trip-N.
  return (name.contains("cpu") && !name.contains("trip")) || name == "x86_pkg_temp" || name == "coretemp" ||
         name == "k10temp" || name == "big" || name.starts_with("bigcore");
}

void read_kernel_sensors(const DeviceFiles& files, DeviceState& state) {
  for (const auto& [path, text] : files) {
    const fs::path file(path);
    const bool zone = file.filename() == "type";
    if ((zone || file.filename() == "name") && is_cpu_sensor(lowercase(trim(text)))) {
      const auto reading = parse_number<double>(file_text(files, file.parent_path() / (zone ? "temp" : "temp1_input")));
      // Some zones of older Qualcomm kernels are in whole degrees.
      keep_hottest(state.cpu_temperature_c, reading, reading && std::abs(*reading) < 200 ? 1 : 0.001);
    }
  }
}

void read_clocks(const DeviceFiles& files, DeviceState& state) {
  for (const auto& [path, text] : files) {
    const auto cpu = parse_number<int>(between(path, "/sys/devices/system/cpu/cpu", '/'));
    const auto khz = parse_number<int>(text);
    if (!cpu) {
      continue;
    }
    if (path.ends_with("/scaling_cur_freq") && khz) {
      state.clock_khz[*cpu] = *khz;
    } else if (path.ends_with("/scaling_max_freq") && khz) {
      state.clock_limit_khz[*cpu] = *khz;
    } else if (path.ends_with("/scaling_governor") && !trim(text).empty()) {
      state.governor[*cpu] = trim(text);
    }
  }
}

} // namespace

std::optional<double> DeviceState::temperature_c() const {
  if (cpu_temperature_c) {
    return cpu_temperature_c;
  }
  return skin_temperature_c ? skin_temperature_c : battery_temperature_c;
}

DeviceState parse_state(const DeviceFiles& files) {
  DeviceState state;
  read_clocks(files, state);
  read_thermal_service(file_text(files, "/commands/thermalservice"), state);
  if (!state.cpu_temperature_c) {
    read_kernel_sensors(files, state);
  }
  // After `dumpsys battery set`, the values are frozen or made up.
  if (const auto battery = file_text(files, "/commands/battery");
      !state.battery_temperature_c && !battery.contains("UPDATES STOPPED")) {
    keep_hottest(state.battery_temperature_c, parse_number<double>(field(battery, "temperature")), 0.1);
  }
  // The setting is unset, and printed as null, until battery saver is first used.
  if (const auto saver = file_text(files, "/commands/low_power"); saver == "0" || saver == "1" || saver == "null") {
    state.battery_saver = saver == "1";
  }
  // A screen saver counts as in use, as it does for PowerManager.isInteractive().
  if (const auto wakefulness = trim(between(file_text(files, "/commands/power"), "mWakefulness=", '\n'));
      !wakefulness.empty()) {
    state.awake = wakefulness == "Awake" || wakefulness == "Dreaming";
  }
  state.free_memory_bytes = available_memory_bytes(files);
  return state;
}

DeviceState read_state(Transport& transport) {
  const std::string cpufreq = "/sys/devices/system/cpu/cpu[0-9]*/cpufreq/";
  // A phone has dozens of zones, and some are slow to read, so only likely ones are.
  const std::string zones = "/sys/class/thermal/thermal_zone*/type";
  const auto readings = "$(grep -ilE 'cpu|pkg|big' " + zones + " | sed 's/type$/temp/')";
  return parse_state(transport.probe({cpufreq + "scaling_cur_freq", cpufreq + "scaling_max_freq",
                                      cpufreq + "scaling_governor", k_memory_files, zones, readings,
                                      "/sys/class/hwmon/hwmon*/name", "/sys/class/hwmon/hwmon*/temp1_input"},
                                     {{"/commands/thermalservice", "dumpsys thermalservice"},
                                      {"/commands/battery", "dumpsys battery"},
                                      {"/commands/power", "dumpsys power | grep mWakefulness="},
                                      {"/commands/low_power", "[ -d /system/bin ] && settings get global low_power"}}));
}

} // namespace armdyno
