#include "tune/closest.hpp"

#include "tune/aim.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <cmath>

namespace armdyno {
namespace {

std::string closest_on(const Run& run, const DeviceResult& device) {
  const auto memory = [](const Trial& trial) { return static_cast<double>(trial.peak_memory_bytes.value_or(0)); };
  const auto memory_excess = [&](const Trial& trial) {
    return memory(trial) * k_memory_noise / static_cast<double>(device.memory_budget_bytes);
  };
  const auto kl_excess = [&](const Trial& trial) { return trial.kl.value_or(0) / run.max_kl; };
  const auto excess = [&](const Trial& trial) {
    return std::max(memory_excess(trial), 1.0) * std::max(kl_excess(trial), 1.0);
  };
  const Trial* closest = nullptr;
  const Trial* smallest_failure = nullptr;
  for (const Trial& trial : run.trials) {
    if (trial.device != device.facts.serial) {
      continue;
    }
    if (trial.status == "ok") {
      closest = closest == nullptr || excess(trial) < excess(*closest) ? &trial : closest;
    } else if (smallest_failure == nullptr || trial.file_bytes < smallest_failure->file_bytes) {
      smallest_failure = &trial;
    }
  }
  if (closest == nullptr) {
    return fmt::format("Nothing ran on {}; the smallest file, {}: {}. Close other apps, lower --ctx or use a smaller "
                       "model.",
                       device.facts.name, smallest_failure->model, smallest_failure->status);
  }
  if (excess(*closest) <= 1) {
    return fmt::format("On {}, {} is within the budgets, but no one file is on every device.", device.facts.name,
                       closest->model);
  }
  std::vector<std::string> misses, remedies;
  if (kl_excess(*closest) > 1) {
    misses.push_back(fmt::format("has KL {:.3g} against a budget of {:.3g}", *closest->kl, run.max_kl));
    remedies.push_back(fmt::format("raise --max-kl to {:.2g}", *closest->kl * 1.1));
  }
  if (memory_excess(*closest) > 1) {
    misses.push_back(fmt::format("needs {} against a budget of {}", format_bytes(*closest->peak_memory_bytes),
                                 format_bytes(device.memory_budget_bytes)));
    remedies.push_back(
        fmt::format("allow it {:.0f}M (--max-ram, free memory) or lower --ctx", std::ceil(memory(*closest) * 1.05e-6)));
  }
  return fmt::format("On {}, {} on {} came closest: it {}. To accept it, {}.", device.facts.name, closest->model,
                     closest->build, join(misses, " and "), join(remedies, ", and "));
}

} // namespace

std::string describe_closest(const Run& run) {
  std::vector<std::string> sentences;
  sentences.reserve(run.devices.size());
  for (const DeviceResult& device : run.devices) {
    sentences.push_back(closest_on(run, device));
  }
  return join(sentences, " ");
}

} // namespace armdyno
