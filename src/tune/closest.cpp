#include "tune/closest.hpp"

#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

namespace armdyno {
namespace {

// Both limits on KL yield to one option, so they count as one.
std::vector<Miss> worst_of_each_limit(std::vector<Miss> misses) {
  std::set<Limit> seen;
  std::erase_if(misses, [&](const Miss& miss) {
    return !seen.insert(miss.limit == Limit::other_text ? Limit::kl : miss.limit).second;
  });
  return misses;
}

std::string closest_on(const Run& run, const DeviceResult& device) {
  const auto excess = [](const Trial& trial) {
    double product = 1;
    for (const Miss& miss : worst_of_each_limit(trial.misses)) {
      product *= miss.excess();
    }
    return product;
  };
  const Trial* closest = nullptr;
  const Trial* smallest_failure = nullptr;
  for (const Trial& trial : run.trials) {
    if (trial.device != device.facts.serial) {
      continue;
    }
    if (!trial.failure) {
      closest = closest == nullptr || excess(trial) < excess(*closest) ? &trial : closest;
    } else if (smallest_failure == nullptr || trial.file_bytes < smallest_failure->file_bytes) {
      smallest_failure = &trial;
    }
  }
  if (closest == nullptr) {
    return fmt::format("Nothing ran on {}; the smallest file, {}: {}. Close other apps or restart the device, lower "
                       "--ctx or use a smaller model. Android frees cached apps' memory for the app in front, so "
                       "--max-ram may allow more than is free.",
                       device.facts.name, smallest_failure->model, smallest_failure->status());
  }
  if (excess(*closest) <= 1) {
    return fmt::format("On {}, {} is within the budgets, but no one file is on every device.", device.facts.name,
                       closest->model);
  }
  std::vector<std::string> misses, remedies;
  for (const Miss& miss : worst_of_each_limit(closest->misses)) {
    if (miss.limit == Limit::memory) {
      misses.push_back(fmt::format("needs {} against a budget of {}", format_bytes(*closest->peak_memory_bytes),
                                   format_bytes(device.memory_budget_bytes)));
      remedies.push_back(fmt::format("allow it {:.0f}M (--max-ram, or close other apps) or lower --ctx",
                                     std::ceil(miss.value * 1.04e-6)));
    } else if (miss.limit == Limit::tool_calls) {
      misses.push_back(fmt::format("loses {} of the original's {} tool calls", closest->agreement->lost_tool_calls,
                                   closest->agreement->tool_calls));
      remedies.emplace_back("make room for a larger file");
    } else {
      misses.push_back(fmt::format("has KL {:.3g}{} against a budget of {:.3g}", miss.value,
                                   miss.text.empty() ? "" : " on " + miss.text, miss.allowed));
      remedies.push_back(fmt::format("raise --max-kl to {:.2g}", run.max_kl * miss.excess() * 1.1));
    }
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
