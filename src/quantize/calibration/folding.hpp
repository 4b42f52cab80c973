#pragma once

#include "quantize/recipe.hpp"
#include "quantize/replay/graph.hpp"
#include "quantize/rounding/group.hpp"

#include <map>

namespace armdyno {

// The new bytes of tensors, by name.
using PackedTensors = std::map<std::string, std::string>;

// Multiplies each row of a matrix that is rounded already, or each entry of an F32 vector, by its factor.
void rescale_channels(const std::string& name, std::span<const float> factors, const Recipe& recipe,
                      const SourceTensors& tensors, PackedTensors& packed);

// Scales the channels of a value by changing the tensors that make it: a norm's gain, the rows of attention's
// values, or those of a feed-forward network's linear half. The model computes the same, and the file is no larger.
class Folding {
public:
  // Allows nothing unless every reader of the value is a product that the recipe names.
  Folding(const Section& section, int step, const Recipe& recipe, const SourceTensors& tensors);

  const ChannelFreedom& freedom() const { return m_freedom; }
  // `packed` must hold the section's earlier products.
  void apply(std::span<const float> channel_scales, PackedTensors& packed) const;

private:
  bool plan(const Section& section, int step);
  bool add_maker(const Section& section, int step);
  bool add_input_maker(const Section& section, int step, int which);

  const Recipe& m_recipe;
  const SourceTensors& m_tensors;
  std::vector<std::string> m_makers;
  int64_t m_made_channels = 0;
  ChannelFreedom m_freedom;
};

} // namespace armdyno
