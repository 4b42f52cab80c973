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
  switch (section.steps[step].operation) {
  case Operation::gain:
    return add_maker(section, step);
  case Operation::attend:
    return add_input_maker(section, step, 2);
  case Operation::swiglu:
  case Operation::geglu:
    return add_input_maker(section, step, 1);
  default:
    return false;
  }
}

bool Folding::add_input_maker(const Section& section, int step, int which) {
  const int input = section.steps[step].inputs[which];
  return section.readers(input).size() == 1 && add_maker(section, input);
}

bool Folding::add_maker(const Section& section, int step) {
  const Step& maker = section.steps[step];
  if (maker.tensor.empty()) {
    return false;
  }
  const GgufTensor& tensor = m_tensors.at(maker.tensor);
  m_makers.push_back(maker.tensor);
  if (maker.operation == Operation::product) {
    m_made_channels = tensor.rows;
    return m_recipe.contains(maker.tensor) && find_format(m_recipe.at(maker.tensor)) != nullptr;
  }
  m_made_channels = tensor.columns;
  return tensor.type == GGML_TYPE_F32 && tensor.rows == 1 &&
         (maker.operation == Operation::gain || add_input_maker(section, step, 0));
}

void Folding::apply(std::span<const float> channel_scales, PackedTensors& packed) const {
  std::vector<float> factors(m_made_channels);
  for (size_t channel = 0; channel < m_freedom.scale_of.size(); ++channel) {
    factors[m_freedom.scale_of[channel]] = 1 / channel_scales[channel];
  }
  for (const std::string& name : m_makers) {
    rescale_channels(name, factors, m_recipe, m_tensors, packed);
  }
}

void rescale_channels(const std::string& name, std::span<const float> factors, const Recipe& recipe,
                      const SourceTensors& tensors, PackedTensors& packed) {
  if (const auto type = recipe.find(name); type != recipe.end()) {
    const std::span<char> rows = packed.at(name);
    const size_t row_bytes = rows.size() / factors.size();
    for (size_t row = 0; row < factors.size(); ++row) {
      rescale_packed(*find_format(type->second), rows.subspan(row * row_bytes, row_bytes), factors[row]);
    }
  } else {
    Matrix vector =
        packed.contains(name) ? unpack(packed.at(name), GGML_TYPE_F32, std::ssize(factors)) : tensors.values(name);
    scale_columns(vector.all(), factors);
    packed[name] = vector.bytes();
  }
}

} // namespace armdyno
