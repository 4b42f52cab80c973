#pragma once

#include "quantize/rounding/formats.hpp"

namespace armdyno {

// One of the matrices that multiply the same input.
struct GroupMember {
  Matrix weights;
  ggml_type type = GGML_TYPE_Q4_0;
  Matrix output_moments;          // as in feedback.hpp; may be empty
  std::vector<float> row_weights; // how much each row's error counts
};

// What whoever makes the input can do to its channels at no cost.
struct ChannelFreedom {
  std::vector<int> scale_of; // channels with the same number are scaled together; empty if none can be scaled
  bool reorder = false;
};

// The rounded matrices expect channel source[n] of the input in place n, divided by scale[n].
struct ChannelChange {
  std::vector<int> source;
  std::vector<float> scale;

  // The matrix that does to the unchanged input what `weights` does to the changed one.
  Matrix undone(Matrix weights) const;
};

struct RoundedGroup {
  ChannelChange channels;
  std::vector<std::string> packed; // for each member
  std::vector<double> costs;
};

// `moments` are the second moments of the input.
RoundedGroup round_group(std::vector<GroupMember> members, const Matrix& moments, const ChannelFreedom& freedom);

} // namespace armdyno
