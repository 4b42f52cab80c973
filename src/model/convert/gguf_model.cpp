#include "model/convert/gguf_model.hpp"

#include "model/gguf/parts.hpp"
#include "util/error.hpp"

#include <llama.h>

#include <algorithm>

namespace armdyno {
namespace {

void check_is_model(const GgufHeader& header, const fs::path& path) {
  if (header.text("general.type") == "adapter") {
    throw InputError(path.string() + " is a LoRA adapter alone, not a whole model",
                     "Merge it into its base model with llama-export-lora, and give the result.");
  }
  const bool has_weights = !header.tensors().empty() || header.count("split.count") > 1;
  if (!has_weights || !header.text("general.architecture") || !header.text("tokenizer.ggml.model")) {
    throw InputError(fmt::format("{} is a GGUF, but not of a language model: it has no {}", path.string(),
                                 has_weights ? "architecture or no tokenizer" : "weights"),
                     "Give the model's own GGUF, not its vocabulary, vision projector or importance matrix.");
  }
}

bool is_16_bit(const TensorTransfer& tensor) {
  return tensor.from == GGML_TYPE_F16 || tensor.from == GGML_TYPE_BF16;
}

// Small F32 matrices, such as routers and convolutions, must stay F32 for llama.cpp.
bool belongs_in_16_bits(const TensorTransfer& tensor) {
  const auto has = [&](const char* part) { return tensor.name.contains(part); };
  const bool is_main_matrix =
      has("token_embd.") || tensor.name == "output.weight" || has(".attn_") || has(".ffn_") || has("_proj.");
  return is_main_matrix && tensor.shape[1] > 1 && tensor.name.ends_with(".weight") && !has("_norm") && !has("gate_inp");
}

} // namespace

GgufModel::GgufModel(const std::vector<fs::path>& parts) : m_headers(read_parts(parts)) {
  check_is_model(m_headers[0], parts[0]);
  for (size_t part = 0; part < parts.size(); ++part) {
    const GgufHeader& header = m_headers[part];
    for (size_t index = 0; index < header.tensors().size(); ++index) {
      const GgufTensor& tensor = header.tensors()[index];
      m_tensors.push_back({tensor.name, header.shape(index), parts[part], tensor.offset, tensor.type, tensor.type});
    }
  }
}

bool GgufModel::is_quantized() const {
  return std::ranges::any_of(m_tensors, ggml_is_quantized, &TensorTransfer::from);
}

void GgufModel::rewrite(const GgufOutput& output, const std::string& name) const {
  GgufWriter writer(output.path);
  gguf_set_kv(writer.metadata(), metadata());
  std::vector<TensorTransfer> tensors = m_tensors;
  if (output.type) {
    write_file_type(*output.type, writer.metadata());
    // A 16-bit file may keep any matrix in F32 on purpose.
    const bool is_all_f32 = std::ranges::none_of(tensors, is_16_bit);
    for (TensorTransfer& tensor : tensors) {
      if (is_16_bit(tensor) || (is_all_f32 && tensor.from == GGML_TYPE_F32 && belongs_in_16_bits(tensor))) {
        tensor.to = *output.type;
      }
    }
  }
  stream_tensors(tensors, writer, "Rewriting " + name);
  writer.commit(output.check);
}

void write_file_type(ggml_type type, gguf_context* metadata) {
  const llama_ftype narrow = type == GGML_TYPE_F16 ? LLAMA_FTYPE_MOSTLY_F16 : LLAMA_FTYPE_MOSTLY_BF16;
  gguf_set_val_u32(metadata, "general.file_type", type == GGML_TYPE_F32 ? LLAMA_FTYPE_ALL_F32 : narrow);
}

} // namespace armdyno
