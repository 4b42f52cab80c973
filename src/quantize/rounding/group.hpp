#pragma once

#include "quantize/rounding/feedback.hpp"

namespace armdyno {

// One of the matrices that multiply the same input.
struct GroupMember {
  Matrix weights;
  ggml_type type = GGML_TYPE_Q4_0;
  Matrix output_moments;          // as in feedback.hpp; may be empty
  std::vector<float> row_weights; // how much each row's error counts; round_alone() takes none for all alike
};

// `moments` are the second moments of the input, over this many tokens. Costs are without what damping adds, so that
// those of wide and narrow matrices compare.
std::vector<RoundedMatrix> round_group(std::vector<GroupMember> members, const Matrix& moments, int64_t tokens);
std::string round_alone(GroupMember member, const Matrix& moments, int64_t tokens);

// Ridge regression of what is missing on the inputs that there are. `misses` are the moments between the two.
Matrix correction_for(Matrix misses, const Matrix& moments, int64_t tokens);

// Lowers the factor of each row that has far more energy than most, as attention sinks do.
void damp_outliers(const Matrix& rows, std::vector<float>& factors);

} // namespace armdyno
