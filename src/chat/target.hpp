#pragma once

#include "device/device.hpp"
#include "results/run.hpp"
#include "results/shared_prefix.hpp"

namespace armdyno {

// What to serve, and where.
struct ChatTarget {
  SavedRun saved;
  DevicePick pick;
  Device device;
  SharedPrefix prefix;
};

// The named device, else the run's one attached phone, else this machine if the run measured it. Throws, with the
// remedy, if that is unclear, the device is away, or the run has no settings for it.
ChatTarget find_chat_target(SavedRun saved, const std::optional<std::string>& device_name);

} // namespace armdyno
