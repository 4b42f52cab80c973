#pragma once

#include "device/facts/facts.hpp"
#include "doctor/app.hpp"
#include "doctor/checks/check.hpp"

namespace armdyno::doctor {

// `device` is where the app would run, or null if there is none to ask. One of another architecture is ignored.
Checks judge_app(const App& app, const DeviceFacts* device);

// Its parts. The app has at least one variant, and the device is null or of its architecture.
Check judge_features(const App& app, const DeviceFacts* device);
Check judge_illegal_instructions(const App& app, const DeviceFacts* device);

} // namespace armdyno::doctor
