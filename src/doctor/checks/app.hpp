#pragma once

#include "device/facts/facts.hpp"
#include "doctor/app.hpp"
#include "doctor/checks/check.hpp"

namespace armdyno::doctor {

// `device` is where the app would run, or null if there is none to ask. One of another architecture is ignored.
Checks judge_app(const App& app, const DeviceFacts* device);

// Its parts. The device is null or of the app's architecture.
Check judge_abi(const App& app);
Check judge_libraries(const App& app, const DeviceFacts* device);
Check judge_page_alignment(const App& app);
// These need at least one variant.
Check judge_features(const App& app, const DeviceFacts* device);
Check judge_illegal_instructions(const App& app, const DeviceFacts* device);

} // namespace armdyno::doctor
