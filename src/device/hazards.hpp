#pragma once

#include "device/device.hpp"

// What a phone's own settings may do to a run. Each costs a round trip, and is empty for anything but Android.
namespace armdyno {

// Unplugging a phone that is in file-transfer mode resets the mode. That restarts adbd, and init then kills all that
// adbd started, detached or not.
std::optional<SystemError> unplugging_hazard(const Device& device);

// Once the phone has been asked to stay awake: why it will not.
std::optional<SystemError> sleeping_hazard(const Device& device);

// On standard error, with the remedy.
void warn_of(const std::optional<SystemError>& hazard);

} // namespace armdyno
