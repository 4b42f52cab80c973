#include "model/convert/checkpoint.hpp"

#include "model/convert/safetensors.hpp"
#include "model/convert/tensor_map.hpp"
#include "model/convert/unsupported.hpp"
#include "util/progress.hpp"

namespace armdyno {
namespace {

// llama.cpp's tools sample with these unless told otherwise.
gguf_context_ptr read_sampling(const JsonSection& sampling) {
  gguf_context_ptr metadata(gguf_init_empty());
  for (const auto& [theirs, ours] : {std::pair{"temperature", "general.sampling.temp"},
                                     {"top_p", "general.sampling.top_p"},
                                     {"min_p", "general.sampling.min_p"},
                                     {"repetition_penalty", "general.sampling.penalty_repeat"}}) {
    if (sampling.real(theirs) > 0) {
      gguf_set_val_f32(metadata.get(), ours, *sampling.positive(theirs));
    }
  }
  if (sampling.real("top_k") >= 0) {
    gguf_set_val_i32(metadata.get(), "general.sampling.top_k", *sampling.count("top_k"));
  }
  return metadata;
}

} // namespace

CheckpointConverter::CheckpointConverter(ModelFolder folder) : m_folder(std::move(folder)) {
  const JsonSection config = read_config(m_folder);
  if (m_folder.has("adapter_config.json")) {
    note(
        fmt::format("Converting the whole weights in {}; the LoRA adapter beside them is not applied", m_folder.label));
  }
  try {
    m_architecture = parse_architecture(config);
    m_vocabulary = read_vocabulary(m_folder, config, m_architecture.vocabulary);
    m_sampling = read_sampling(m_folder.read_json("generation_config.json"));
  } catch (const Unsupported& reason) {
    m_python.emplace(model_class(config),
                     fmt::format("armdyno does not convert {} itself, as {}. It needs llama.cpp's Python converter",
                                 m_folder.label, reason.what()));
  }
}

void CheckpointConverter::convert(const FileNames& weights, const std::string& name, const fs::path& output) const {
  if (m_python) {
    uint64_t bytes = 0;
    for (const std::string& file : weights) {
      const MappedFile mapped(m_folder.path / file);
      // For the same clear refusal of a pointer or a cut-short file as other families get.
      parse_safetensors(mapped.bytes(), m_folder.path / file);
      bytes += mapped.bytes().size();
    }
    m_python->convert(m_folder.path, name, bytes, output);
    return;
  }
  const auto tensors = map_tensors(m_architecture, m_folder, weights);
  GgufWriter writer(output);
  gguf_context* metadata = writer.metadata();
  write_architecture(m_architecture, metadata);
  gguf_set_val_str(metadata, "general.type", "model");
  gguf_set_val_str(metadata, "general.name", name.c_str());
  gguf_set_val_u32(metadata, "general.file_type", LLAMA_FTYPE_MOSTLY_F16);
  gguf_set_val_u32(metadata, "general.quantization_version", GGML_QNT_VERSION);
  gguf_set_kv(metadata, m_sampling.get());
  write_vocabulary(m_vocabulary, metadata);

  const auto divisors = frequency_divisors(m_architecture.rope, m_architecture.head_size);
  if (!divisors.empty()) {
    writer.declare("rope_freqs.weight", GGML_TYPE_F32, {std::ssize(divisors)});
  }
  stream_tensors(tensors, writer, "Converting " + name);
  writer.write({reinterpret_cast<const char*>(divisors.data()), divisors.size() * sizeof(float)});
  writer.commit();
}

} // namespace armdyno
