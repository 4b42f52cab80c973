#pragma once

#include "model/llama_model.hpp"
#include "quantize/calibrated.hpp"

namespace armdyno {

struct CalibrationText {
  std::vector<Tokens> windows; // all of one length; each is run from an empty context
  std::string key;             // changes with the model and the windows
};

// Prose, code and replies that the model itself writes, with replies to the user's prompts. Cached.
CalibrationText calibration_text(const SourceModel& model, const CalibrationOptions& options);

} // namespace armdyno
