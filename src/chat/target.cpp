#include "chat/target.hpp"

#include "util/paths.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

std::string measured_devices(const Run& run) {
  std::vector<std::string> names;
  for (const auto& pick : run.recommendation->devices) {
    names.push_back(fmt::format("{} ({})", pick.serial, run.device(pick.serial).facts.name));
  }
  return join(names, ", ");
}

Device default_device(const Run& run) {
  const auto& picks = run.recommendation->devices;
  const bool has_local = std::ranges::contains(picks, "local", &DevicePick::serial);
  if (has_local && picks.size() == 1) {
    return local_device();
  }
  if (environment("ANDROID_SERIAL")) {
    return select_device(std::nullopt);
  }
  auto phones = attached_phones();
  std::erase_if(phones, [&](const Device& phone) { return pick_for(run, phone.facts) == nullptr; });
  if (phones.size() > 1) {
    throw InputError("several of the run's phones are attached",
                     "Choose one with --device SERIAL. The run has: " + measured_devices(run) + ".");
  }
  if (phones.empty() && !has_local) {
    throw SystemError("the run was tuned on a phone that is not attached: " + measured_devices(run),
                      "Plug it in with USB debugging on, and see that `armdyno devices` lists it.");
  }
  return phones.empty() ? local_device() : phones[0];
}

} // namespace

ChatTarget find_chat_target(SavedRun saved, const std::optional<std::string>& device_name) {
  recommendation_of(saved);
  Device device = device_name ? select_device(device_name) : default_device(saved.run);
  const DevicePick* found = pick_for(saved.run, device.facts);
  if (found == nullptr) {
    throw InputError(fmt::format("the run has no settings for {} ({}), only for {}", device.facts.serial,
                                 device.facts.name, measured_devices(saved.run)),
                     fmt::format("Choose one of those with --device, or run `armdyno tune` with --device {}.",
                                 shell_quote(device.facts.serial)));
  }
  DevicePick pick = *found;
  SharedPrefix prefix(saved.run.workload.shared_prefix);
  return {std::move(saved), std::move(pick), std::move(device), std::move(prefix)};
}

} // namespace armdyno
