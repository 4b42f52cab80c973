#pragma once

#include "model/source.hpp"
#include "quantize/prompts.hpp"
#include "quantize/recipe.hpp"

#include <cstdint>

namespace armdyno {

struct CalibrationOptions {
  uint32_t seed = 1;
  std::vector<Prompt> user_prompts; // only those that scoring does not use
};

struct CalibratedFile {
  std::filesystem::path path; // in the cache
  std::string method;         // "error-compensated", or "imatrix" where the architecture allows no more
};

// Calibrates on the model's own text and rounds to the recipe. Cached; resumes by layer after a kill.
CalibratedFile quantize_calibrated(const SourceModel& model, const Recipe& recipe, const CalibrationOptions& options);

} // namespace armdyno
