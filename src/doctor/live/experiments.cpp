#include "doctor/live/experiments.hpp"

#include "device/facts/kernel_text.hpp"
#include "device/lease.hpp"
#include "doctor/checks/device.hpp"
#include "doctor/live/sampler.hpp"
#include "measure/bench.hpp"
#include "model/gguf/info.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

namespace armdyno::doctor {
namespace {

struct Pinning {
  Pin pin;
  std::string apply;
  std::string undo;
};

// What runs a script as root: nothing for a root shell, else su as Magisk or as a userdebug build has it.
std::optional<std::string> find_root(const Device& device) {
  for (std::string prefix : {"sh -c ", "su -c ", "su 0 sh -c "}) {
    if ((device.facts.android || prefix == "sh -c ") && trim(device.transport->shell(prefix + "'id -u'").out) == "0") {
      return prefix;
    }
  }
  return {};
}

// In order of preference. Where SELinux refuses a write, that way fails and the next is tried.
std::vector<Pinning> ways_to_pin(const Device& device) {
  std::vector<Pinning> ways;
  std::string apply = "true";
  std::string undo;
  for (const auto& [cpu, governor] : read_state(*device.transport).governor) {
    const auto file = cpu_path(cpu, "cpufreq/scaling_governor");
    apply += fmt::format(" && echo performance >{}", file);
    undo += fmt::format("echo {} >{}; ", shell_quote(governor), file);
  }
  if (const auto root = undo.empty() ? std::nullopt : find_root(device)) {
    ways.push_back({Pin::governor, *root + shell_quote(apply), *root + shell_quote(undo)});
  }
  if (device.facts.android) {
    const std::string mode = "cmd power set-fixed-performance-mode-enabled ";
    ways.push_back({Pin::fixed_performance_mode, mode + "true", mode + "false"});
  }
  return ways;
}

ClockReading take_reading(const Device& device, const std::optional<fs::path>& gguf, std::optional<int> pid) {
  if (gguf) {
    return {.decode_tok_s = measure_quickly(device, *gguf).trial.decode_tok_s};
  }
  return {.clock_share = clock_share(summarize(sample_process(device, *pid)), device.facts)};
}

Device as_baseline(Device device) {
  device.facts.features.clear();
  device.facts.builds.resize(1);
  return device;
}

} // namespace

Check pin_clocks(const Device& device, const std::optional<fs::path>& gguf, std::optional<int> pid, Check frequency) {
  for (const auto& way : ways_to_pin(device)) {
    std::vector<ClockReading> free;
    std::vector<ClockReading> pinned;
    // Free, pinned, pinned, free, so that a device that warms up favours neither. Only real timings need all four.
    bool timed = gguf.has_value();
    const auto read_free = [&] {
      if (timed) {
        note("Measuring with the clocks free");
        const DeviceLease lease(device);
        free.push_back(take_reading(device, gguf, pid));
        timed = free.back().decode_tok_s.has_value();
      }
    };
    read_free();
    {
      DeviceLease lease(device);
      if (!lease.change(way.apply, way.undo)) {
        continue;
      }
      while (pinned.size() < (timed ? 2 : 1)) {
        note("Measuring with " + name_of(way.pin));
        pinned.push_back(take_reading(device, gguf, pid));
      }
    }
    read_free();
    return judge_pinned_clocks(std::move(frequency), way.pin, free, pinned);
  }
  frequency.evidence += "; the clocks could not be pinned, which takes a governor and root, or Android 11";
  return frequency;
}

Gap measure_gap(const Device& device, const fs::path& gguf, double observed_tok_s, Checks& checks) {
  const DeviceLease lease(device);
  note("Timing our best build");
  const auto [best, ceilings] = measure_quickly(device, gguf);
  std::optional<Trial> plain;
  for (auto& check : checks) {
    if (check.id != "cpu-features" || check.severity != Severity::error || !best.decode_tok_s || !best.prefill_tok_s) {
      continue;
    }
    if (!plain) {
      note("Timing our baseline build");
      plain = measure_quickly(as_baseline(device), gguf).trial;
    }
    if (plain->decode_tok_s && plain->prefill_tok_s) {
      const double decode = *best.decode_tok_s / *plain->decode_tok_s;
      check.cost = measured(fmt::format("{:.1f}x in decode and {:.1f}x in prefill, our {} against our {}", decode,
                                        *best.prefill_tok_s / *plain->prefill_tok_s, best.build, plain->build),
                            decode);
    }
  }
  const auto model = read_gguf_info(gguf);
  return explain_gap(observed_tok_s, best, ceilings, {model.bytes_read_per_token(), model.weights_per_token()}, checks);
}

} // namespace armdyno::doctor
