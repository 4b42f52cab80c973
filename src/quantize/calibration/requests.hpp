#pragma once

#include "quality/sampling.hpp"
#include "quantize/calibrated.hpp"
#include "quantize/replay/window.hpp"

namespace armdyno {

// The model's answers to as many requests, spread over the list, as calibration has room for. None is shortened.
std::vector<Passage> answer_requests(llama_model& model, const CalibrationOptions& options);

// Requests that start alike share a window. The answers' tokens together count as `answers_worth` others, up to a
// limit.
Windows request_windows(std::vector<Passage> answered, int64_t answers_worth);

} // namespace armdyno
