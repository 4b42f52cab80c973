#include "quantize/replay/tensors.hpp"

#include "quantize/rounding/formats.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <cmath>

namespace armdyno {

SourceTensors::SourceTensors(fs::path path) : m_path(std::move(path)), m_header(m_path) {}

const GgufTensor* SourceTensors::find(std::string_view name) const {
  const auto found = std::ranges::find(m_header.tensors(), name, &GgufTensor::name);
  return found == m_header.tensors().end() ? nullptr : &*found;
}

const GgufTensor& SourceTensors::at(std::string_view name) const {
  const GgufTensor* tensor = find(name == k_separate_head_tensor && head_is_tied() ? k_embedding_tensor : name);
  if (tensor == nullptr) {
    throw InputError(fmt::format("{} has no tensor named {}", m_path.string(), printable(name)),
                     "Check that it is a whole language model.");
  }
  return *tensor;
}

std::string SourceTensors::bytes(const GgufTensor& tensor) const {
  return std::string(MappedFile(m_path).bytes().substr(tensor.offset, tensor.bytes));
}

Matrix SourceTensors::values(std::string_view name) const {
  const GgufTensor& tensor = at(name);
  Matrix result = unpack(MappedFile(m_path).bytes().substr(tensor.offset, tensor.bytes), tensor.type, tensor.columns);
  if (!std::ranges::all_of(row_energies(result.all()), [](float energy) { return std::isfinite(energy); })) {
    throw InputError(fmt::format("{} in {} holds values that are not finite", printable(name), m_path.string()),
                     "Download or convert the model again.");
  }
  return result;
}

} // namespace armdyno
