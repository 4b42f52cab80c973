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

// Whoever makes the input may be able to scale its channels at no cost.
struct ChannelFreedom {
  std::vector<int> scale_of; // channels with the same number are scaled together; empty if none can be scaled
  std::vector<float> fixed;  // or the scales themselves, where they are settled already
};

struct RoundedGroup {
  std::vector<float> channel_scales; // the rounded matrices expect each channel to be divided by its own
  std::vector<std::string> packed;   // for each member
  std::vector<double> costs;         // without what damping adds, so that those of wide and narrow matrices compare

  // The matrix that does to the input as it was what this member does to the scaled one.
  Matrix for_unscaled_input(size_t member, ggml_type type) const;
};

// `moments` are the second moments of the input, over this many tokens.
RoundedGroup round_group(std::vector<GroupMember> members, const Matrix& moments, const ChannelFreedom& freedom,
                         int64_t tokens = 32768);

} // namespace armdyno
