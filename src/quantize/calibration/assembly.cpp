#include "quantize/calibration/assembly.hpp"

#include "model/gguf/writer.hpp"
#include "quantize/stock.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

namespace armdyno {
namespace {

// Named for the type that most of the layers' weights have.
llama_ftype file_type(const SourceTensors& tensors, const Recipe& recipe) {
  std::map<std::string, int64_t> weights;
  for (const auto& [name, type] : recipe) {
    weights[lowercase(ggml_type_name(type))] += layer_of(name) ? tensors.at(name).rows * tensors.at(name).columns : 0;
  }
  const auto most = std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; });
  const bool named = most != weights.end() && std::ranges::contains(stock_types(), most->first, lowercase);
  return named ? stock_file_type(most->first) : LLAMA_FTYPE_MOSTLY_F16;
}

} // namespace

void assemble_file(const fs::path& path, const SourceTensors& tensors, const Recipe& recipe, const Shelf& shelf) {
  GgufWriter writer(path);
  gguf_set_kv(writer.metadata(), tensors.header().get());
  gguf_remove_key(writer.metadata(), GGUF_KEY_GENERAL_ALIGNMENT);
  gguf_set_val_u32(writer.metadata(), "general.quantization_version", GGML_QNT_VERSION);
  gguf_set_val_u32(writer.metadata(), "general.file_type", file_type(tensors, recipe));

  std::vector<std::string> names;
  for (const GgufTensor& tensor : tensors.header().tensors()) {
    const auto type = recipe.find(tensor.name);
    writer.declare(tensor.name, type != recipe.end() ? type->second : tensor.type,
                   tensors.header().shape(names.size()));
    names.push_back(tensor.name);
  }
  if (const auto head = recipe.find(k_separate_head_tensor); head != recipe.end() && tensors.head_is_tied()) {
    writer.declare(head->first, head->second, {tensors.at(head->first).columns, tensors.at(head->first).rows});
    names.push_back(head->first);
  }

  Progress progress("Writing the file", static_cast<double>(names.size()));
  for (const std::string& name : names) {
    check_interrupt();
    if (recipe.contains(name) || shelf.has(name)) {
      writer.write(shelf.get(name).bytes());
    } else {
      writer.write(tensors.bytes(tensors.at(name)));
    }
    progress.advance();
  }
  writer.commit();
}

} // namespace armdyno
