#pragma once

#include "model/source/source.hpp"
#include "quantize/recipe.hpp"
#include "workload/prompts.hpp"

#include <array>
#include <cstdint>

namespace armdyno {

constexpr int k_least_calibration_tokens = 2048;
constexpr int k_most_calibration_tokens = 32768;

struct CalibrationOptions {
  uint32_t seed = 1;
  std::vector<Request> user_prompts;      // only those that scoring does not use
  int tokens = k_most_calibration_tokens; // of our own text; fewer take fewer of those prompts too
};

struct CalibratedFile {
  std::filesystem::path path; // in the cache
  std::string method;         // "error-compensated", or "original"
  std::string sha256;
};

// The types that get error feedback. A recipe may name any other that ggml can write, for ggml's own rounding
// guided by our calibration.
constexpr std::array k_calibrated_types = {GGML_TYPE_Q4_0, GGML_TYPE_IQ4_NL, GGML_TYPE_Q4_K, GGML_TYPE_Q5_0,
                                           GGML_TYPE_Q5_K, GGML_TYPE_Q6_K,   GGML_TYPE_Q8_0};

// Those of them that rows of this length allow.
std::vector<ggml_type> calibrated_types_for(int64_t columns);

// Calibrates and rounds to the recipe. Cached; resumes by layer after a kill. Later
// recipes for the same model and options reuse the calibration, which is two thirds of the work.
CalibratedFile quantize_calibrated(const SourceModel& model, const Recipe& recipe, const CalibrationOptions& options);

} // namespace armdyno
