#include "model/convert/tensor_map.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace armdyno {
namespace {

constexpr const char* k_mismatch_remedy = "Check that config.json and all the weights come from the same model.";
constexpr const char* k_embedding = "embed_tokens.weight";
constexpr const char* k_head = "lm_head.weight";

struct Wanted {
  std::string stored_name;
  std::string gguf_name;
  std::vector<int64_t> shape; // as stored: rows, then their length
  bool required = true;
  int interleaved_rows = 0;
  std::string second_half; // if not empty, the GGUF's tensor that takes the later half of the rows
};

// Lists the tensors of one layer, each by its name in the checkpoint and in the GGUF.
class Layer {
public:
  Layer(const Architecture& model, int index, std::vector<Wanted>& wanted)
      : m_model(model), m_index(index), m_wanted(wanted) {}

  void want_as_in_llama() {
    norm("input_layernorm", "attn_norm");
    attention("self_attn.o_proj");
    if (m_model.name == "qwen3" || m_model.is_gemma()) {
      head_norms("norm");
    }
    norm("post_attention_layernorm", m_model.is_gemma() ? "post_attention_norm" : "ffn_norm");
    if (m_model.is_gemma()) {
      norm("pre_feedforward_layernorm", "ffn_norm");
      norm("post_feedforward_layernorm", "post_ffw_norm");
    }
    if (m_model.fuses_gate_and_up) {
      want("shared_mlp.input_linear", "ffn_gate", {int64_t{2} * m_model.feed_forward_width, m_model.width})
          .second_half = fmt::format("blk.{}.ffn_up.weight", m_index);
      linear("shared_mlp.output_linear", "ffn_down", m_model.width, m_model.feed_forward_width);
    } else {
      feed_forward("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj");
    }
  }

  void want_as_in_lfm2() {
    norm("operator_norm", "attn_norm");
    if (m_model.layer_kv_heads[m_index] > 0) {
      attention("self_attn.out_proj");
      head_norms("layernorm");
    } else {
      linear("conv.in_proj", "shortconv.in_proj", int64_t{3} * m_model.width, m_model.width);
      want("conv.conv", "shortconv.conv", {m_model.width, 1, m_model.convolution_length});
      linear("conv.out_proj", "shortconv.out_proj", m_model.width, m_model.width);
    }
    norm("ffn_norm", "ffn_norm");
    feed_forward("feed_forward.w1", "feed_forward.w3", "feed_forward.w2");
  }

private:
  Wanted& want(std::string_view stored, std::string_view gguf, std::vector<int64_t> shape,
               const char* part = "weight") {
    return m_wanted.emplace_back(Wanted{fmt::format("layers.{}.{}.{}", m_index, stored, part),
                                        fmt::format("blk.{}.{}.{}", m_index, gguf, part), std::move(shape)});
  }

  void norm(const char* stored, const char* gguf) { want(stored, gguf, {m_model.width}); }

  void head_norms(const std::string& stored_ending) {
    want("self_attn.q_" + stored_ending, "attn_q_norm", {m_model.head_size});
    want("self_attn.k_" + stored_ending, "attn_k_norm", {m_model.head_size});
  }

  void linear(const char* stored, std::string_view gguf, int64_t rows, int64_t columns) {
    const bool is_rotated = gguf == "attn_q" || gguf == "attn_k";
    const int interleaved_rows = is_rotated && m_model.is_llama() ? m_model.head_size : 0;
    want(stored, gguf, {rows, columns}).interleaved_rows = interleaved_rows;
    if (m_model.name == "llama" || m_model.is_granite() ||
        (m_model.name == "qwen2" && (is_rotated || gguf == "attn_v"))) {
      Wanted& bias = want(stored, gguf, {rows}, "bias");
      bias.required = false;
      bias.interleaved_rows = interleaved_rows;
    }
  }

  void attention(const char* output) {
    const int64_t queries = int64_t{m_model.heads} * m_model.head_size;
    const int64_t keys = int64_t{m_model.kv_heads} * m_model.head_size;
    linear("self_attn.q_proj", "attn_q", queries, m_model.width);
    linear("self_attn.k_proj", "attn_k", keys, m_model.width);
    linear("self_attn.v_proj", "attn_v", keys, m_model.width);
    linear(output, "attn_output", m_model.width, queries);
  }

  void feed_forward(const char* gate, const char* up, const char* down) {
    linear(gate, "ffn_gate", m_model.feed_forward_width, m_model.width);
    linear(up, "ffn_up", m_model.feed_forward_width, m_model.width);
    linear(down, "ffn_down", m_model.width, m_model.feed_forward_width);
  }

  const Architecture& m_model;
  int m_index;
  std::vector<Wanted>& m_wanted;
};

std::vector<Wanted> wanted_tensors(const Architecture& model) {
  std::vector<Wanted> wanted{{k_embedding, "token_embd.weight", {model.vocabulary, model.width}}};
  for (int index = 0; index < model.layers; ++index) {
    Layer layer(model, index, wanted);
    model.is_lfm2() ? layer.want_as_in_lfm2() : layer.want_as_in_llama();
  }
  wanted.push_back(model.is_lfm2() ? Wanted{"embedding_norm.weight", "token_embd_norm.weight", {model.width}}
                                   : Wanted{"norm.weight", "output_norm.weight", {model.width}});
  wanted.push_back({k_head, "output.weight", {model.vocabulary, model.width}, model.needs_own_head});
  return wanted;
}

// Versions of transformers, multimodal wrappers and torch.compile each nest the text model differently.
std::string without_wrappers(std::string_view name) {
  while (name.starts_with("model.") || name.starts_with("language_model.") || name.starts_with("_orig_mod.")) {
    name.remove_prefix(name.find('.') + 1);
  }
  return std::string(name);
}

// Constants that some versions of transformers saved among the weights.
bool is_buffer(std::string_view name) {
  return name.contains("rotary_emb.") || name.ends_with("position_ids") || name.ends_with("causal_mask") ||
         name.ends_with(".masked_bias") || name.ends_with(".attn.bias") || name.ends_with(".attention.bias");
}

std::map<std::string, CheckpointTensor> by_short_name(const std::vector<CheckpointTensor>& stored) {
  std::map<std::string, CheckpointTensor> found;
  for (const auto& [tensor, file] : stored) {
    const std::string name = without_wrappers(tensor.name);
    if (is_buffer(name) || name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.")) {
      continue;
    }
    if (!tensor.type) {
      throw InputError(fmt::format("{} is already quantized, or not of F32, F16 or BF16: {} is {}", file.string(),
                                   tensor.name, tensor.dtype),
                       "Give the unquantized model that it was made from.");
    }
    if (name.contains(".lora_")) {
      throw InputError(fmt::format("{} holds a LoRA adapter that is not merged: {}", file.string(), tensor.name),
                       "Merge it with PEFT's merge_and_unload(), save the result, and give its folder.");
    }
    if (const auto [earlier, is_new] = found.emplace(name, CheckpointTensor{tensor, file}); !is_new) {
      throw InputError(
          fmt::format("{} is in both {} and {}", tensor.name, earlier->second.file.string(), file.string()),
          "Keep only one copy of the weights in the folder.");
    }
  }
  return found;
}

TensorTransfer transfer_of(const Architecture& model, const Wanted& wanted, const CheckpointTensor& found,
                           ggml_type type) {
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
  // llama.cpp takes vectors in F32, and so a convolution's kernels, without their axis of one.
  const bool is_matrix = shape.size() == 2;
  if (shape.size() == 3) {
    shape.erase(shape.begin() + 1);
  }
  return {.name = wanted.gguf_name,
          .shape = {shape.rbegin(), shape.rend()},
          .file = found.file,
          .offset = found.tensor.offset,
          .from = *found.tensor.type,
          .to = is_matrix ? type : GGML_TYPE_F32,
          .interleaved_rows = wanted.interleaved_rows,
          // Gemma scales by one plus the stored weight, and llama.cpp by the weight.
          .added = model.is_gemma() && wanted.gguf_name.ends_with("norm.weight") ? 1.0F : 0.0F};
}

// Leaves `whole` with the first half of its rows.
TensorTransfer split_off_second_half(TensorTransfer& whole, const std::string& name) {
  whole.shape[1] /= 2;
  TensorTransfer half = whole;
  half.name = name;
  half.offset += ggml_row_size(half.from, half.shape[0] * half.shape[1]);
  return half;
}

} // namespace

bool is_quantized_weight(const StoredTensor& tensor) {
  return !tensor.type && !is_buffer(tensor.name);
}

std::vector<TensorTransfer> map_tensors(const Architecture& model, const std::vector<CheckpointTensor>& stored,
                                        ggml_type type, const std::string& label) {
  auto unclaimed = by_short_name(stored);
  // Of two tied tensors, the safetensors library may keep either name.
  if (!model.needs_own_head && !unclaimed.contains(k_embedding) && unclaimed.contains(k_head)) {
    unclaimed.emplace(k_embedding, unclaimed.extract(k_head).mapped());
  }
  std::vector<TensorTransfer> transfers;
  for (const Wanted& wanted : wanted_tensors(model)) {
    if (const auto found = unclaimed.extract(wanted.stored_name)) {
      transfers.push_back(transfer_of(model, wanted, found.mapped(), type));
      if (!wanted.second_half.empty()) {
        transfers.push_back(split_off_second_half(transfers.back(), wanted.second_half));
      }
    } else if (wanted.required) {
      throw InputError(fmt::format("the weights of {} lack {}, which config.json implies", label, wanted.stored_name),
                       k_mismatch_remedy);
    }
  }
  if (!unclaimed.empty()) {
    const CheckpointTensor& extra = unclaimed.begin()->second;
    throw InputError(fmt::format("{} has the tensor {}, which a {} model with its config.json has no place for",
                                 extra.file.string(), extra.tensor.name, model.name),
                     k_mismatch_remedy);
  }
  return transfers;
}

} // namespace armdyno
