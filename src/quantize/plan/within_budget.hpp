#pragma once

#include "protocol/kernel.hpp"
#include "quality/quality.hpp"
#include "quantize/calibrated.hpp"

namespace armdyno {

// What a recipe should minimize: the time of this many tokens of each kind or, with both zero, its bytes.
struct RecipeGoal {
  double prefill_tokens = 256;
  double decode_tokens = 128;
};

// Every kernel that quantize_within_budget() needs a time for.
std::vector<Kernel> candidate_kernels(const SourceModel& model);

struct BudgetedFile {
  CalibratedFile file;
  Recipe recipe;
  Quality quality; // of the finished file; over the budget only if no recipe meets it
  int files_tried = 0;
};

// The fastest file whose KL on held-out text is within `max_kl`: chooses types, quantizes, checks, and repairs.
// `times` are waited for only after calibration. Of `user_prompts`, those that judge are scored. Cached: times that
// differ only by noise give the same file at once.
BudgetedFile quantize_within_budget(const SourceModel& model, double max_kl, const PendingKernelTimes& times,
                                    const RecipeGoal& goal, const std::vector<Request>& user_prompts,
                                    const CalibrationOptions& calibration);

} // namespace armdyno
