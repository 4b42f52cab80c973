#pragma once

#include "quantize/calibration/text.hpp"

namespace armdyno {

// The largest magnitudes that one matrix meets.
struct Peaks {
  float input = 0;
  float input_sum = 0; // of a block of 32
  float output = 0;
};

// By tensor, from llama.cpp's own pass through the original. A tied head is here under both names. Cached.
// Throws InputError if an activation is not finite.
std::map<std::string, Peaks> activation_peaks(const SourceModel& model, const CalibrationText& text);

// Whether any of ggml's kernels for the type, on x86 or Arm, would come near the end of F16's range.
bool may_overflow(ggml_type type, const Peaks& peaks);

// `wanted` unless that may overflow. Otherwise the largest safe type that is no larger or, without one, the smallest.
ggml_type safe_type(ggml_type wanted, int64_t columns, const Peaks& peaks);

} // namespace armdyno
