#include "doctor/checks/device.hpp"

#include "doctor/binary/machine_code.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::doctor {
namespace {

// The maximum is often a boost that only one core at a time can hold.
constexpr double k_full_clock_from = 0.8;
constexpr double k_crawling_below = 0.5;
// Near where phones begin to throttle.
constexpr double k_hot_cpu_c = 85;
constexpr double k_hot_case_c = 42;
constexpr uint64_t k_least_free_bytes = 1'000'000'000;

std::optional<int> max_khz_of(int cpu, const DeviceFacts& device) {
  const auto cluster =
      std::ranges::find_if(device.clusters, [&](auto& each) { return std::ranges::contains(each.cpus, cpu); });
  return cluster != device.clusters.end() && cluster->max_khz > 0 ? cluster->max_khz : std::nullopt;
}

// The lowest limit now in force, as a share of that core's maximum.
std::optional<double> limit_share(const DeviceState& state, const DeviceFacts& device) {
  std::optional<double> lowest;
  for (const auto& [cpu, khz] : state.clock_limit_khz) {
    if (const auto max_khz = max_khz_of(cpu, device)) {
      lowest = std::min(lowest.value_or(1), double(khz) / *max_khz);
    }
  }
  return lowest;
}

std::string governors(const DeviceState& state) {
  std::set<std::string> names;
  for (const auto& [cpu, name] : state.governor) {
    names.insert(name);
  }
  return names.empty() ? "unknown" : join({names.begin(), names.end()}, " and ");
}

Check slow_clocks(double share, std::string evidence, const DeviceFacts& device) {
  const std::string fix = device.android
                              ? "armdyno doctor model.gguf --pin-clocks  # measures what the clocks cost; an app "
                                "asks for more with a PerformanceHintManager session"
                              : "sudo cpupower frequency-set -g performance";
  if (share >= k_crawling_below) {
    return found("frequency", Severity::minor, std::move(evidence),
                 published("1.2x in decode, schedutil against performance on a Pixel 4", 1.2), fix);
  }
  const double factor = 1 / std::max(share, 0.01);
  return found("frequency", Severity::warning, std::move(evidence),
               predicted(fmt::format("up to {:.1f}x, from the clocks", factor), factor), fix);
}

Check judge_heat(const DeviceState& state) {
  std::vector<std::string> readings;
  bool hot = false;
  for (const auto& [name, celsius, limit] : {std::tuple{"CPU", state.cpu_temperature_c, k_hot_cpu_c},
                                             {"skin", state.skin_temperature_c, k_hot_case_c},
                                             {"battery", state.battery_temperature_c, k_hot_case_c}}) {
    if (celsius) {
      readings.push_back(fmt::format("{} {:.1f} C", name, *celsius));
      hot |= *celsius >= limit;
    }
  }
  // Older sensor drivers report status 0 whatever happens, so that alone rules nothing out.
  const int status = state.thermal_status.value_or(0);
  if (readings.empty() && status <= 0) {
    return unknown("heat", "no temperature can be read");
  }
  if (state.thermal_status) {
    readings.push_back(fmt::format("thermal status {} of 6", status));
  }
  if (!hot && status <= 0) {
    return ruled_out("heat", join(readings, ", "));
  }
  return found("heat", status >= 3 ? Severity::error : (hot || status == 2 ? Severity::warning : Severity::minor),
               join(readings, ", "), unmeasured("clocks are lowered until it cools"),
               "Let it cool, out of its case and off the charger. `armdyno tune` picks settings by sustained speed.");
}

Check judge_battery_saver(const DeviceState& state) {
  if (!state.battery_saver) {
    return unknown("battery-saver", "the setting cannot be read");
  }
  if (!*state.battery_saver) {
    return ruled_out("battery-saver", "it is off");
  }
  return found("battery-saver", Severity::warning, "it is on", unmeasured("most phones cap their clocks under it"),
               "adb shell settings put global low_power 0");
}

Check judge_clock_limits(const DeviceState& state, const DeviceFacts& device) {
  const auto share = limit_share(state, device);
  if (!share) {
    return unknown("frequency", "the clocks cannot be read");
  }
  const auto evidence =
      fmt::format("clocks may reach {} of their maximum; the governor is {}", percent(*share), governors(state));
  // On x86, "powersave" is the usual governor and does raise the clock.
  if (device.arch != "x86_64" && governors(state).contains("powersave")) {
    return found("frequency", Severity::warning, evidence, unmeasured("that governor holds the lowest clock"),
                 "Choose the schedutil or performance governor in whatever set this one.");
  }
  return *share < k_full_clock_from ? slow_clocks(*share, evidence, device) : ruled_out("frequency", evidence);
}

Check judge_free_memory(const DeviceState& state) {
  if (!state.free_memory_bytes) {
    return unknown("memory", "free memory cannot be read");
  }
  const auto evidence = format_bytes(*state.free_memory_bytes) + " is free";
  return *state.free_memory_bytes >= k_least_free_bytes
             ? ruled_out("memory", evidence)
             : found("memory", Severity::warning, evidence, unmeasured("only the smallest models fit"),
                     "Close other apps.");
}

Check judge_cpu(const DeviceFacts& device) {
  const auto evidence = "the CPU has " + list_features({device.features.begin(), device.features.end()});
  if (device.arch != "arm64" && device.arch != "x86_64") {
    return found("cpu-features", Severity::error, evidence + ", but runs a 32-bit system",
                 unmeasured("none of ggml's fast kernels can run"), "Use a device with a 64-bit system.");
  }
  if (!device.has("dotprod") && !device.has("avx2")) {
    return found("cpu-features", Severity::minor, evidence, unmeasured("none of ggml's fast kernels can run"),
                 "Ship a baseline build for this device, and a small model.");
  }
  return ruled_out("cpu-features", evidence);
}

} // namespace

Checks judge_conditions(const DeviceState& state, const DeviceFacts& device) {
  return device.android ? Checks{judge_heat(state), judge_battery_saver(state)} : Checks{judge_heat(state)};
}

std::optional<double> clock_share(const Activity& activity, const DeviceFacts& device) {
  double sum = 0;
  double sightings = 0;
  for (const auto& [cpu, khz] : activity.mean_clock_khz) {
    if (const auto max_khz = max_khz_of(cpu, device)) {
      sum += activity.sightings.at(cpu) * khz / *max_khz;
      sightings += activity.sightings.at(cpu);
    }
  }
  return sightings > 0 ? std::optional(sum / sightings) : std::nullopt;
}

Check judge_clocks(const Activity& activity, const DeviceState& state, const DeviceFacts& device) {
  const auto share = clock_share(activity, device);
  if (!share) {
    return unknown("frequency", "the clocks cannot be read");
  }
  const double limit = limit_share(state, device).value_or(1);
  const auto evidence =
      fmt::format("its cores ran at {} of their maximum clock; the governor is {}{}", percent(*share), governors(state),
                  limit < k_full_clock_from ? ", under a cap of " + percent(limit) : "");
  return *share < k_full_clock_from ? slow_clocks(*share, evidence, device) : ruled_out("frequency", evidence);
}

Checks judge_device(const DeviceState& state, const DeviceFacts& device) {
  auto checks = judge_conditions(state, device);
  checks.insert(checks.end(), {judge_cpu(device), judge_clock_limits(state, device), judge_free_memory(state)});
  return checks;
}

} // namespace armdyno::doctor
