#pragma once

#include "device/device.hpp"
#include "quality/quality.hpp"
#include "results/run.hpp"
#include "tune/aim.hpp"

namespace armdyno {

struct TuneOptions {
  Aim aim;                      // its max_memory_bytes is the user's; each device's free memory lowers it
  std::vector<Request> prompts; // empty for the built-in workload
};

// Tunes one model for these devices, all at once, and leaves results.json and model.gguf in `folder`. If the folder
// holds the same run, resumes it or, if it is finished, returns it. Another run there is moved aside.
SavedRun tune(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options,
              const fs::path& folder);

} // namespace armdyno
