#pragma once

#include "quantize/calibrated.hpp"
#include "quantize/replay/window.hpp"

namespace armdyno {

struct CalibrationText {
  Windows windows;            // any first few after the user's requests stand for all the rest
  size_t request_windows = 0; // how many of the first hold those requests
  std::string key;            // changes with the model and the windows
};

// The user's requests, whole, with the original's answers; then prose, code and replies that the model writes. Cached.
CalibrationText calibration_text(const SourceModel& model, const CalibrationOptions& options);

} // namespace armdyno
