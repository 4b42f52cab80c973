#include "model/convert/checkpoint.hpp"

#include "model/convert/gguf_model.hpp"
#include "model/convert/stop_tokens.hpp"
#include "model/convert/tensor_map.hpp"
#include "model/convert/unsupported.hpp"
#include "util/progress.hpp"

#include <algorithm>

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

std::vector<CheckpointTensor> list_tensors(const ModelFolder& folder, const FileNames& weights) {
  std::vector<CheckpointTensor> tensors;
  for (const std::string& name : weights) {
    const fs::path file = folder.path / name;
    for (StoredTensor& tensor : parse_safetensors(MappedFile(file).bytes(), file)) {
      tensors.push_back({std::move(tensor), file});
    }
  }
  return tensors;
}

// The type of most of the weights. config.json's dtype is often left from before a fine-tune.
ggml_type stored_type(const std::vector<CheckpointTensor>& tensors) {
  std::map<ggml_type, uint64_t> weights{{GGML_TYPE_F32, 0}};
  for (const auto& [tensor, file] : tensors) {
    if (tensor.type && tensor.shape.size() > 1) {
      weights[*tensor.type] += tensor.bytes / ggml_type_size(*tensor.type);
    }
  }
  return std::ranges::max_element(weights, {}, [](const auto& each) { return each.second; })->first;
}

} // namespace

CheckpointConverter::CheckpointConverter(ModelFolder folder) : m_folder(std::move(folder)) {
  const JsonSection config = read_config(m_folder);
  if (m_folder.has("adapter_config.json")) {
    note(
        fmt::format("Converting the whole weights in {}; the LoRA adapter beside them is not applied", m_folder.label));
  }
  const JsonSection generation = m_folder.read_json("generation_config.json");
  m_stop_tokens = read_stop_tokens(config, generation);
  try {
    m_architecture = parse_architecture(config);
    m_vocabulary = read_vocabulary(m_folder, config, m_architecture.vocabulary);
    m_sampling = read_sampling(generation);
    m_is_tied = !m_architecture.needs_own_head;
  } catch (const Unsupported& reason) {
    m_is_tied = config.flag("tie_word_embeddings") == true;
    m_python.emplace(model_class(config),
                     fmt::format("armdyno does not convert {} itself, as {}. It needs llama.cpp's Python converter",
                                 m_folder.label, reason.what()));
  }
}

void CheckpointConverter::convert(const FileNames& weights, const std::string& name, const GgufOutput& output) const {
  const auto stored = list_tensors(m_folder, weights);
  const ggml_type type = output.type.value_or(stored_type(stored));
  GgufWriter writer(output.path);
  if (m_python) {
    uint64_t bytes = 0;
    for (const auto& [tensor, file] : stored) {
      bytes += tensor.type ? tensor.bytes / ggml_type_size(*tensor.type) * ggml_type_size(type) : 0;
    }
    const AtomicFile scratch(output.path); // never published
    m_python->convert(m_folder.path, name, type, bytes, scratch.temporary_path());
    const GgufModel converted({scratch.temporary_path()});
    gguf_set_kv(writer.metadata(), converted.metadata());
    finish(converted.tensors(), writer, name);
  } else {
    write_settings(name, type, writer.metadata());
    const auto divisors = frequency_divisors(m_architecture.rope, m_architecture.head_size);
    if (!divisors.empty()) {
      writer.declare("rope_freqs.weight", GGML_TYPE_F32, {std::ssize(divisors)});
    }
    finish(map_tensors(m_architecture, stored, type, m_folder.label), writer, name);
    writer.write({reinterpret_cast<const char*>(divisors.data()), divisors.size() * sizeof(float)});
  }
  writer.commit(output.check);
}

void CheckpointConverter::write_settings(const std::string& name, ggml_type type, gguf_context* metadata) const {
  write_architecture(m_architecture, metadata);
  gguf_set_val_str(metadata, "general.type", "model");
  gguf_set_val_str(metadata, "general.name", name.c_str());
  write_file_type(type, metadata);
  gguf_set_val_u32(metadata, "general.quantization_version", GGML_QNT_VERSION);
  gguf_set_kv(metadata, m_sampling.get());
  write_vocabulary(m_vocabulary, metadata);
}

// What every family gets, whichever converter mapped it.
void CheckpointConverter::finish(std::vector<TensorTransfer> tensors, GgufWriter& writer,
                                 const std::string& name) const {
  write_stop_tokens(m_stop_tokens, writer.metadata());
  if (m_is_tied) {
    drop_repeated_head(tensors);
  }
  stream_tensors(tensors, writer, "Converting " + name);
}

} // namespace armdyno
