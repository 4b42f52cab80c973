#pragma once

#include "device/facts/facts.hpp"
#include "doctor/checks/check.hpp"
#include "doctor/live/activity.hpp"

namespace armdyno::doctor {

// The verdicts on a process and on the device under it. `snapshots` is not empty.
Checks judge_process(const std::vector<ProcessSnapshot>& snapshots, const ProcessFiles& files,
                     const DeviceFacts& device);

// Its part on threads, idle workers, placement and other load.
Checks judge_threads(const Activity& activity, const DeviceFacts& device);

// The same verdicts, all unknown.
Checks unseen_process(const std::string& why);

} // namespace armdyno::doctor
