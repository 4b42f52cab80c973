#include "quantize/calibration/folding.hpp"

namespace armdyno {

Folding::Folding(const Section& section, int step, const Recipe& recipe, const SourceTensors& tensors)
    : m_recipe(recipe), m_tensors(tensors) {
  const std::vector<int> readers = section.readers(step);
  const bool all_rounded = std::ranges::all_of(readers, [&](int reader) {
    return section.steps[reader].operation == Operation::product && recipe.contains(section.steps[reader].tensor);
  });
  if (!all_rounded || !plan(section, step)) {
    m_makers.clear();
    m_freedom = {};
    return;
  }
  // Several query heads may share one head of values.
  const int64_t channels = tensors.at(section.steps[readers[0]].tensor).columns;
  const int64_t head = section.steps[step].operation == Operation::attend ? section.steps[step].width : 1;
  for (int64_t channel = 0; channel < channels; ++channel) {
    m_freedom.scale_of.push_back(
        static_cast<int>(channel / head / (channels / m_made_channels) * head + channel % head));
  }
}

bool Folding::plan(const Section& section, int step) {
  const std::vector<int>& inputs = section.steps[step].inputs;
  const auto add_own_maker = [&](int input, bool scaled) {
    return section.readers(input).size() == 1 && add_maker(section, input, scaled);
  };
  switch (section.steps[step].operation) {
  case Operation::gain:
    return add_maker(section, step, true);
  case Operation::attend:
    return add_own_maker(inputs[2], true);
  case Operation::swiglu:
  case Operation::geglu:
    m_freedom.reorder = true;
    return add_own_maker(inputs[0], false) && add_own_maker(inputs[1], true);
  default:
    return false;
  }
}

bool Folding::add_maker(const Section& section, int step, bool scaled) {
  const Step& maker = section.steps[step];
  if (maker.tensor.empty()) {
    return false;
  }
  const GgufTensor& tensor = m_tensors.at(maker.tensor);
  m_makers.push_back({maker.tensor, scaled});
  if (maker.operation == Operation::product) {
    m_made_channels = tensor.rows;
    return m_recipe.contains(maker.tensor) && find_format(m_recipe.at(maker.tensor)) != nullptr;
  }
  m_made_channels = tensor.columns;
  if (tensor.type != GGML_TYPE_F32 || tensor.rows != 1) {
    return false;
  }
  if (maker.operation == Operation::gain) {
    return !m_freedom.reorder;
  }
  return section.readers(maker.inputs[0]).size() == 1 && add_maker(section, maker.inputs[0], scaled);
}

void Folding::apply(const ChannelChange& change, PackedTensors& packed) const {
  for (const auto& [name, scaled] : m_makers) {
    const bool is_matrix = m_recipe.contains(name);
    const std::string before = is_matrix ? packed.at(name) : m_tensors.bytes(m_tensors.at(name));
    std::string& after = packed[name] = before;
    const size_t size = before.size() / m_made_channels;
    for (size_t channel = 0; channel < change.source.size(); ++channel) {
      char* made = &after[m_freedom.scale_of[channel] * size];
      before.copy(made, size, m_freedom.scale_of[change.source[channel]] * size);
      if (scaled && is_matrix) {
        rescale_packed(*find_format(m_recipe.at(name)), {made, size}, 1 / change.scale[channel]);
      } else if (scaled) {
        *reinterpret_cast<float*>(made) /= change.scale[channel];
      }
    }
  }
}

} // namespace armdyno
