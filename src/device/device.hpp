#pragma once

#include "device/facts.hpp"
#include "device/transport.hpp"
#include "util/error.hpp"

#include <memory>

namespace armdyno {

struct Device {
  std::shared_ptr<Transport> transport;
  DeviceFacts facts;
};

struct DeviceFull : SystemError {
  using SystemError::SystemError;
};

Device local_device();

// The devices that --device names: serials, "all" (every phone) or "local". With none named, the only attached
// phone, else this machine. Throws, with the remedy, if the choice is unclear or a device cannot be used.
// Connecting puts back whatever a dead run left changed.
std::vector<Device> select_devices(const std::vector<std::string>& names);
Device select_device(const std::optional<std::string>& name);

// The attached phones that can be reached; none if adb is missing.
std::vector<Device> attached_phones();

} // namespace armdyno
