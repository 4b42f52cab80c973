#pragma once

#include "device/lease.hpp"
#include "measure/device_rig.hpp"
#include "measure/journal.hpp"
#include "tune/contenders.hpp"
#include "tune/device_tuner.hpp"

namespace armdyno {

// The file that this device can time while the host calibrates. Absent if the device is the host, if nothing is
// calibrated, or if that file might take the room that a better one needs.
std::optional<std::string> stand_in_for(const Device& device, const DeviceFacts& facts, const Subjects& files,
                                        const Aim& aim);

// Everything that tunes on one device, from its lease up.
struct Station {
  // `planned` holds the facts from when the run began, which a resumed search must keep.
  Station(const Device& device, const Run& run, const DeviceResult& planned, const Contenders& contenders,
          const Aim& aim, const fs::path& journal_path);

  DeviceLease lease;
  DeviceRig rig;
  JournalRig journal;
  Lab lab;
  DeviceTuner tuner;
  std::optional<DeviceTuner::Result> result;
};

} // namespace armdyno
