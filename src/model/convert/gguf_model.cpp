#include "model/convert/gguf_model.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <llama.h>

#include <algorithm>
#include <set>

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

void check_is_part(const GgufHeader& header, const fs::path& path, int part, int parts) {
  const int stated_part = header.count("split.no").value_or(0);
  const int stated_parts = std::max(header.count("split.count").value_or(1), 1);
  if (stated_part != part || stated_parts != parts) {
    throw InputError(
        fmt::format("{} is part {} of {}, which its name does not say", path.string(), stated_part + 1L, stated_parts),
        "Keep the parts in one folder, under their original names, such as model-00001-of-00002.gguf.");
  }
}

// Small F32 matrices, such as routers and convolutions, must stay F32 for llama.cpp.
bool belongs_in_f16(const TensorTransfer& tensor) {
  const auto has = [&](const char* part) { return contains(tensor.name, part); };
  const bool is_main_matrix = has("token_embd.") || tensor.name == "output.weight" || has(".attn_") || has(".ffn_");
  return is_main_matrix && tensor.shape[1] > 1 && tensor.name.ends_with(".weight") && !has("_norm") && !has("gate_inp");
}

} // namespace

GgufModel::GgufModel(const std::vector<fs::path>& parts) : m_first(parts.at(0)) {
  std::set<std::string> names;
  for (int part = 0; part < std::ssize(parts); ++part) {
    const auto later = part > 0 ? std::optional<GgufHeader>(parts[part]) : std::nullopt;
    const GgufHeader& header = later ? *later : m_first;
    check_is_part(header, parts[part], part, static_cast<int>(parts.size()));
    for (size_t index = 0; index < header.tensors().size(); ++index) {
      const GgufTensor& tensor = header.tensors()[index];
      m_tensors.push_back({tensor.name, header.shape(index), parts[part], tensor.offset, tensor.type, tensor.type});
      names.insert(tensor.name);
    }
  }
  check_is_model(m_first, parts[0]);
  const auto found = static_cast<int>(m_tensors.size());
  if (names.size() != m_tensors.size() || m_first.count("split.tensors.count").value_or(found) != found) {
    throw InputError(fmt::format("the parts of {} do not add up to one model", parts[0].string()),
                     "Download or copy all of the parts again.");
  }

  m_quantized = std::ranges::any_of(m_tensors, ggml_is_quantized, &TensorTransfer::from);
  // An F16 file may keep any matrix in F32 on purpose.
  const bool is_all_f32 = std::ranges::count(m_tensors, GGML_TYPE_F16, &TensorTransfer::from) == 0 &&
                          std::ranges::count(m_tensors, GGML_TYPE_BF16, &TensorTransfer::from) == 0;
  m_ready = parts.size() == 1;
  for (TensorTransfer& tensor : m_tensors) {
    const bool is_wide = is_all_f32 && tensor.from == GGML_TYPE_F32 && belongs_in_f16(tensor);
    if (!m_quantized && (tensor.from == GGML_TYPE_BF16 || is_wide)) {
      tensor.to = GGML_TYPE_F16;
      m_ready = false;
    }
  }
}

void GgufModel::rewrite(const fs::path& output, const std::string& name) const {
  GgufWriter writer(output);
  gguf_set_kv(writer.metadata(), m_first.get());
  if (!m_quantized && m_first.count("general.file_type") != LLAMA_FTYPE_MOSTLY_F16) {
    gguf_set_val_u32(writer.metadata(), "general.file_type", LLAMA_FTYPE_MOSTLY_F16);
  }
  stream_tensors(m_tensors, writer, "Rewriting " + name);
  writer.commit();
}

} // namespace armdyno
