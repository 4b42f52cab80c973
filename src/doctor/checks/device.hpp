#pragma once

#include "device/facts/facts.hpp"
#include "doctor/checks/check.hpp"
#include "doctor/live/activity.hpp"

namespace armdyno::doctor {

// Heat and, on Android, battery saver.
Checks judge_conditions(const DeviceState& state, const DeviceFacts& device);

// The mean clock of the cores that did the work, as a share of their maximum. Empty if either is unreadable.
std::optional<double> clock_share(const Activity& activity, const DeviceFacts& device);
Check judge_clocks(const Activity& activity, const DeviceState& state, const DeviceFacts& device);

// A device by itself, with nothing of interest running.
Checks judge_device(const DeviceState& state, const DeviceFacts& device);

} // namespace armdyno::doctor
