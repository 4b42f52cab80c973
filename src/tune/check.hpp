#pragma once

#include "device/device.hpp"
#include "results/run.hpp"

namespace armdyno {

// A saved recommendation, measured again on one device.
struct Recheck {
  Trial trial;
  // Now against then; absent if either has no speeds.
  std::optional<Ratio> prefill;
  std::optional<Ratio> decode;
  std::optional<Ratio> turn;
  bool regressed = false; // it no longer runs, or a speed is clearly lower, by more than the tolerance
};

// Uses the pick that was made for this device, or for one of its name. Throws InputError if there is none.
Recheck recheck(const SavedRun& saved, const Device& device, double tolerance);

} // namespace armdyno
