#pragma once

#include "device/device.hpp"
#include "model/source/source.hpp"
#include "quantize/calibrated.hpp"
#include "results/output_folder.hpp"
#include "tune/aim.hpp"
#include "workload/request.hpp"

namespace armdyno {

struct TuneOptions {
  Aim aim;                // its limit on memory is the user's, if any
  std::optional<int> ctx; // in place of the aim's, which a short-trained model lowers
  int calibration_tokens = k_most_calibration_tokens;
  std::vector<Request> prompts;     // empty for the built-in workload
  std::vector<SourceModel> against; // the files that the user ships today
  std::vector<fs::path> inputs;     // every file that the command reads

  CalibrationOptions calibration() const {
    return {.user_prompts = split_prompts(prompts).calibration, .tokens = calibration_tokens};
  }
};

// The devices, each listing the builds that are compiled as this runtime is, if it has any.
std::vector<Device> with_builds_for(Runtime runtime, std::vector<Device> devices);

// A run with its options, devices and key, and no results yet. It takes seconds, says what was read of the requests,
// and throws InputError for a model, a context or requests that cannot work.
Run plan_run(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options);

// Tunes one model for these devices, all at once, and leaves results.json and model.gguf in `folder`. If the folder
// holds the same run, resumes it or, if it is finished, returns it. Another run there is moved aside.
SavedRun tune(Run planned, const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options,
              OutputFolder& folder);

} // namespace armdyno
