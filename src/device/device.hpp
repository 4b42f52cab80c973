#pragma once

#include "device/facts/facts.hpp"
#include "device/transport/transport.hpp"
#include "util/error.hpp"

#include <memory>

namespace armdyno {

struct Device {
  std::shared_ptr<Transport> transport;
  DeviceFacts facts;
  DeviceFiles survey; // the text that the facts were worked out from
};

struct DeviceFull : SystemError {
  using SystemError::SystemError;
};

Device local_device();

// A device on which none of our builds can start is refused, unless it is only to be inspected.
enum class Purpose { run, inspect };

// The devices that --device names: serials, "all" (every phone) or "local". With none named, the only attached
// phone, else this machine. Throws, with the remedy, if the choice is unclear or a device cannot be used.
// Connecting puts back whatever a dead run left changed.
std::vector<Device> select_devices(const std::vector<std::string>& names, Purpose purpose = Purpose::run);
Device select_device(const std::optional<std::string>& name, Purpose purpose = Purpose::run);

// The attached phones that can be reached; none if adb is missing.
std::vector<Device> attached_phones();

// A phone that adb lists: the device, or why it cannot be reached.
struct Attachment {
  std::string serial;
  std::optional<Device> device;
  std::optional<SystemError> problem;
};

// Connects to every phone, or the one with this serial, at once. A phone on both USB and Wi-Fi comes once.
// Throws SystemError if adb is missing or fails, or if the serial is not attached.
std::vector<Attachment> list_attachments(const std::optional<std::string>& serial = {});

// Why none of our builds runs on the device, if so.
std::optional<SystemError> why_unusable(const DeviceFacts& facts);

} // namespace armdyno
