#include "model/convert/tensor_map.hpp"

#include "model/convert/safetensors.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace armdyno {
namespace {

constexpr const char* k_mismatch_remedy = "Check that config.json and all the weights come from the same model.";

struct Wanted {
  std::string stored_name;
  std::string gguf_name;
  std::vector<int64_t> shape; // as stored: rows, then their length
  bool required = true;
  int interleaved_rows = 0;
};

struct Found {
  StoredTensor tensor;
  fs::path file;
};

void want_layer(const Architecture& model, int layer, std::vector<Wanted>& wanted) {
  const auto want = [&](std::string_view stored, std::string_view gguf, const char* part,
                        std::vector<int64_t> shape) -> Wanted& {
    return wanted.emplace_back(Wanted{fmt::format("layers.{}.{}.{}", layer, stored, part),
                                      fmt::format("blk.{}.{}.{}", layer, gguf, part), std::move(shape)});
  };
  const auto norm = [&](const char* stored, const char* gguf, int64_t size) { want(stored, gguf, "weight", {size}); };
  const auto linear = [&](const char* stored, std::string_view gguf, int64_t rows, int64_t columns) {
    const bool is_rotated = gguf == "attn_q" || gguf == "attn_k";
    const int interleaved_rows = is_rotated && model.is_llama() ? model.head_size : 0;
    want(stored, gguf, "weight", {rows, columns}).interleaved_rows = interleaved_rows;
    if (model.name == "llama" || (model.name == "qwen2" && (is_rotated || gguf == "attn_v"))) {
      Wanted& bias = want(stored, gguf, "bias", {rows});
      bias.required = false;
      bias.interleaved_rows = interleaved_rows;
    }
  };
  const int64_t queries = int64_t{model.heads} * model.head_size;
  const int64_t keys = int64_t{model.kv_heads} * model.head_size;
  norm("input_layernorm", "attn_norm", model.width);
  linear("self_attn.q_proj", "attn_q", queries, model.width);
  linear("self_attn.k_proj", "attn_k", keys, model.width);
  linear("self_attn.v_proj", "attn_v", keys, model.width);
  if (model.name == "qwen3" || model.is_gemma()) {
    norm("self_attn.q_norm", "attn_q_norm", model.head_size);
    norm("self_attn.k_norm", "attn_k_norm", model.head_size);
  }
  linear("self_attn.o_proj", "attn_output", model.width, queries);
  norm("post_attention_layernorm", model.is_gemma() ? "post_attention_norm" : "ffn_norm", model.width);
  if (model.is_gemma()) {
    norm("pre_feedforward_layernorm", "ffn_norm", model.width);
    norm("post_feedforward_layernorm", "post_ffw_norm", model.width);
  }
  linear("mlp.gate_proj", "ffn_gate", model.feed_forward_width, model.width);
  linear("mlp.up_proj", "ffn_up", model.feed_forward_width, model.width);
  linear("mlp.down_proj", "ffn_down", model.width, model.feed_forward_width);
}

std::vector<Wanted> wanted_tensors(const Architecture& model) {
  std::vector<Wanted> wanted{{"embed_tokens.weight", "token_embd.weight", {model.vocabulary, model.width}}};
  for (int layer = 0; layer < model.layers; ++layer) {
    want_layer(model, layer, wanted);
  }
  wanted.push_back({"norm.weight", "output_norm.weight", {model.width}});
  wanted.push_back({"lm_head.weight", "output.weight", {model.vocabulary, model.width}, model.needs_own_head});
  return wanted;
}

// Versions of transformers, multimodal wrappers and torch.compile each nest the text model differently.
std::string without_wrappers(std::string_view name) {
  while (name.starts_with("model.") || name.starts_with("language_model.") || name.starts_with("_orig_mod.")) {
    name.remove_prefix(name.find('.') + 1);
  }
  return std::string(name);
}

bool is_unused(std::string_view name) {
  return name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.") ||
         name.ends_with("rotary_emb.inv_freq");
}

std::map<std::string, Found> find_tensors(const ModelFolder& folder, const FileNames& weights) {
  std::map<std::string, Found> found;
  for (const std::string& name : weights) {
    const fs::path file = folder.path / name;
    for (const StoredTensor& tensor : parse_safetensors(MappedFile(file).bytes(), file)) {
      const std::string short_name = without_wrappers(tensor.name);
      if (is_unused(short_name)) {
        continue;
      }
      if (!tensor.type) {
        throw InputError(fmt::format("{} is already quantized, or not of F32, F16 or BF16: {} is {}", file.string(),
                                     tensor.name, tensor.dtype),
                         "Give the unquantized model that it was made from.");
      }
      if (contains(short_name, ".lora_")) {
        throw InputError(fmt::format("{} holds a LoRA adapter that is not merged: {}", file.string(), tensor.name),
                         "Merge it with PEFT's merge_and_unload(), save the result, and give its folder.");
      }
      if (const auto [earlier, is_new] = found.emplace(short_name, Found{tensor, file}); !is_new) {
        throw InputError(fmt::format("{} is in both {} and {}", tensor.name, earlier->second.file.string(), name),
                         "Keep only one copy of the weights in the folder.");
      }
    }
  }
  return found;
}

TensorTransfer transfer_of(const Architecture& model, const Wanted& wanted, const Found& found) {
  std::vector<int64_t> shape = found.tensor.shape;
  // Gemma pads its embedding past the vocabulary.
  if (model.is_gemma() && !wanted.gguf_name.starts_with("blk.") && shape.size() == 2) {
    shape[0] = std::min(shape[0], wanted.shape[0]);
  }
  if (shape != wanted.shape) {
    throw InputError(fmt::format("{}: {} has the shape [{}], but config.json implies [{}]", found.file.string(),
                                 found.tensor.name, fmt::join(found.tensor.shape, ", "), fmt::join(wanted.shape, ", ")),
                     k_mismatch_remedy);
  }
  return {.name = wanted.gguf_name,
          .shape = {shape.rbegin(), shape.rend()},
          .file = found.file,
          .offset = found.tensor.offset,
          .from = *found.tensor.type,
          .to = shape.size() == 1 ? GGML_TYPE_F32 : GGML_TYPE_F16,
          .interleaved_rows = wanted.interleaved_rows,
          // Gemma scales by one plus the stored weight, and llama.cpp by the weight.
          .added = model.is_gemma() && wanted.gguf_name.ends_with("norm.weight") ? 1.0F : 0.0F};
}

} // namespace

std::vector<TensorTransfer> map_tensors(const Architecture& model, const ModelFolder& folder,
                                        const FileNames& weights) {
  auto unclaimed = find_tensors(folder, weights);
  std::vector<TensorTransfer> transfers;
  for (const Wanted& wanted : wanted_tensors(model)) {
    if (const auto found = unclaimed.extract(wanted.stored_name)) {
      transfers.push_back(transfer_of(model, wanted, found.mapped()));
    } else if (wanted.required) {
      throw InputError(
          fmt::format("the weights of {} lack {}, which config.json implies", folder.label, wanted.stored_name),
          k_mismatch_remedy);
    }
  }
  if (!unclaimed.empty()) {
    const Found& extra = unclaimed.begin()->second;
    throw InputError(fmt::format("{} has the tensor {}, which a {} model with its config.json has no place for",
                                 extra.file.string(), extra.tensor.name, model.name),
                     k_mismatch_remedy);
  }
  return transfers;
}

} // namespace armdyno
