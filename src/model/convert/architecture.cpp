#include "model/convert/architecture.hpp"

#include "model/convert/unsupported.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <array>
#include <climits>

namespace armdyno {
namespace {

struct Family {
  std::string_view model_class;
  std::string_view model_type;
  std::string_view architecture;
  std::string_view defaults; // transformers' values for keys that config.json may leave out
};

// Multimodal Gemma 3 files state only what differs from these.
constexpr std::string_view k_gemma3_defaults =
    R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072,
        "rope_theta": 1e6, "rope_local_base_freq": 1e4, "sliding_window": 4096})";

constexpr std::array<Family, 10> k_families{{
    {"LlamaForCausalLM", "llama", "llama", R"({"max_position_embeddings": 2048})"},
    {"MistralForCausalLM", "mistral", "llama", R"({"max_position_embeddings": 131072, "num_key_value_heads": 8})"},
    {"SmolLM3ForCausalLM", "smollm3", "smollm3",
     R"({"max_position_embeddings": 32768, "num_key_value_heads": 4, "rope_theta": 2e6})"},
    {"Qwen2ForCausalLM", "qwen2", "qwen2", R"({"max_position_embeddings": 32768})"},
    {"Qwen3ForCausalLM", "qwen3", "qwen3", R"({"max_position_embeddings": 32768, "head_dim": 128})"},
    {"Gemma3ForCausalLM", "gemma3_text", "gemma3", k_gemma3_defaults},
    {"Gemma3ForConditionalGeneration", "gemma3", "gemma3", k_gemma3_defaults},
    {"GraniteForCausalLM", "granite", "granite", R"({"max_position_embeddings": 2048})"},
    {"GraniteMoeHybridForCausalLM", "granitemoehybrid", "granite",
     R"({"max_position_embeddings": 2048, "num_local_experts": 8, "shared_intermediate_size": 1024})"},
    {"Lfm2ForCausalLM", "lfm2", "lfm2",
     R"({"max_position_embeddings": 128000, "num_key_value_heads": 8, "rope_theta": 1e6, "norm_eps": 1e-5,
         "conv_L_cache": 3, "block_auto_adjust_ff_dim": true, "block_multiple_of": 256})"},
}};

constexpr int k_max_width = 1 << 20;
constexpr int k_max_heads = 1024;
constexpr int k_usual_sliding_period = 6; // what llama.cpp assumes of Gemma 3

bool generates_text(const JsonSection& config) {
  const std::string name = model_class(config);
  const bool is_decoder = name.empty() || name.contains("CausalLM") || name.contains("LMHead") ||
                          name.contains("ConditionalGeneration") || name.contains("Chat");
  return is_decoder && config.flag("is_encoder_decoder") != true && config.flag("is_causal") != false &&
         config.flag("use_bidirectional_attention") != true;
}

// Checkpoints are also saved from the model under the head, and from wrappers that put a word before its name.
bool is_form_of(const std::string& stated_class, const Family& family) {
  const std::string name = lowercase(stated_class);
  const std::string stem = lowercase(family.model_class.substr(0, family.model_class.find("For")));
  return name.ends_with(lowercase(family.model_class)) || name == stem + "model" || name == stem + "textmodel";
}

int size_of(const JsonSection& config, const std::string& key, int limit, int fallback = 0) {
  const int size = config.count(key).value_or(fallback);
  if (size < 1 || size > limit) {
    config.refuse(key, fmt::format("from 1 to {}", limit));
  }
  return size;
}

// transformers 4 states the period, and 5 lists each layer's kind.
int sliding_period(const JsonSection& config) {
  const auto kinds = config.texts("layer_types");
  const auto first_full = static_cast<int>(std::ranges::find(kinds, "full_attention") - kinds.begin());
  if (kinds.empty()) {
    return size_of(config, "sliding_window_pattern", k_max_layers, k_usual_sliding_period);
  }
  if (first_full == std::ssize(kinds)) {
    return std::max(first_full + 1, k_usual_sliding_period);
  }
  for (int layer = 0; layer < std::ssize(kinds); ++layer) {
    if ((kinds[layer] == "full_attention") != (layer % (first_full + 1) == first_full)) {
      throw Unsupported("its layer_types do not repeat");
    }
  }
  return first_full + 1;
}

void read_granite(const JsonSection& config, Architecture& model) {
  for (const auto& [theirs, ours] : {std::pair{"attention_multiplier", ".attention.scale"},
                                     {"embedding_multiplier", ".embedding_scale"},
                                     {"residual_multiplier", ".residual_scale"},
                                     {"logits_scaling", ".logit_scale"}}) {
    model.scales[ours] = config.positive(theirs).value_or(1);
  }
}

// Granite 4 has one class for its dense, mixed-expert and Mamba models.
void read_granite_4(const JsonSection& config, Architecture& model) {
  const auto kinds = config.texts("layer_types");
  if (kinds.empty() ||
      !std::ranges::all_of(kinds, [](const std::string& kind) { return kind.ends_with("attention"); })) {
    throw Unsupported("it has Mamba layers");
  }
  if (config.count("num_local_experts") > 0) {
    throw Unsupported("it is a mixture of experts");
  }
  model.feed_forward_width = size_of(config, "shared_intermediate_size", k_max_width);
  model.fuses_gate_and_up = true;
  model.rotates = config.text("position_embedding_type") == "rope";
}

// LFM2's files may also have the keys of Liquid's own code, which win.
JsonSection with_lfm2_keys_renamed(const JsonSection& config) {
  Json renamed = Json::object();
  for (const auto& [theirs, usual] : {std::pair{"block_ff_dim", "intermediate_size"},
                                      {"norm_eps", "rms_norm_eps"},
                                      {"theta", "rope_theta"},
                                      {"tie_embedding", "tie_word_embeddings"}}) {
    if (const Json* value = config.find(theirs)) {
      renamed[usual] = *value;
    }
  }
  return JsonSection(json_line(renamed), config.source()).over(config);
}

std::vector<bool> lfm2_attention_layers(const JsonSection& config, int layers) {
  const auto kinds = config.texts("layer_types");
  const Json* indices = config.find("full_attn_idxs");
  if (!kinds.empty() && std::ssize(kinds) != layers) {
    config.refuse("layer_types", "a list of each layer's kind");
  }
  std::vector<bool> attends(layers, true);
  for (int layer = 0; layer < layers; ++layer) {
    if (!kinds.empty()) {
      attends[layer] = kinds[layer] != "conv";
    } else if (indices != nullptr) {
      attends[layer] = std::find(indices->begin(), indices->end(), layer) != indices->end();
    }
  }
  return attends;
}

void read_lfm2(const JsonSection& config, Architecture& model) {
  for (const bool attends : lfm2_attention_layers(config, model.layers)) {
    model.layer_kv_heads.push_back(attends ? model.kv_heads : 0);
  }
  model.convolution_length = size_of(config, "conv_L_cache", k_max_width);
  if (config.flag("block_auto_adjust_ff_dim") == true) {
    const int two_thirds = 2 * model.feed_forward_width / 3;
    const double scaled = config.real("block_ffn_dim_multiplier").value_or(1) * two_thirds;
    if (scaled < 1 || scaled > k_max_width) {
      config.refuse("block_ffn_dim_multiplier", fmt::format("one that gives a width from 1 to {}", k_max_width));
    }
    const int step = size_of(config, "block_multiple_of", k_max_width);
    model.feed_forward_width = (static_cast<int>(scaled) + step - 1) / step * step;
  }
}

// llama.cpp builds these into each family's graph, so no converter could carry another value over.
void check_fixed_choices(const JsonSection& config, const Architecture& model) {
  const auto activation = config.text(model.is_gemma() ? "hidden_activation" : "hidden_act");
  if (activation &&
      !(model.is_gemma() ? activation->starts_with("gelu") : *activation == "silu" || *activation == "swish")) {
    throw InputError(fmt::format("{} asks for the activation {}, which llama.cpp does not run in a {} model",
                                 config.source(), *activation, model.name),
                     "Use a model with its family's usual activation.");
  }
  // Gemma 3 27B, which llama.cpp tells by its depth, scales attention by another size.
  const int attention_scale = model.layers == 62 ? model.width / model.heads : model.head_size;
  for (const auto& [key, fixed] :
       {std::pair{"query_pre_attn_scalar", attention_scale}, {"no_rope_layer_interval", 4}}) {
    if (config.real(key).value_or(fixed) != fixed) {
      note(fmt::format("llama.cpp will take {} as {}, whatever {} says", key, fixed, config.source()));
    }
  }
  if (model.heads % model.kv_heads != 0) {
    config.refuse("num_key_value_heads", "a divisor of num_attention_heads");
  }
  if (model.head_size % 2 != 0) {
    config.refuse("head_dim", "even");
  }
}

} // namespace

std::string model_class(const JsonSection& config) {
  const auto names = config.texts("architectures");
  const auto family = std::ranges::find(k_families, config.text("model_type").value_or(""), &Family::model_type);
  if (family != k_families.end() && (names.empty() || is_form_of(names[0], *family))) {
    return std::string(family->model_class);
  }
  return names.empty() ? "" : names[0];
}

JsonSection read_config(const ModelFolder& folder) {
  if (!folder.has("config.json")) {
    throw InputError(folder.label + " has no config.json", "Copy it from the original model to beside the weights.");
  }
  // Python writes Infinity, which JSON lacks, for the limits of state-space layers.
  const JsonSection file(replace_all(folder.read_text("config.json"), "Infinity", "1e308"),
                         folder.path / "config.json");
  const JsonSection config = file.section("text_config").over(file);
  if (!generates_text(config)) {
    throw InputError(fmt::format("{} is a {} by its config.json, not a decoder that generates text", folder.label,
                                 model_class(config)),
                     "Give a chat or completion model.");
  }
  return config;
}

Architecture parse_architecture(const JsonSection& stated) {
  const std::string name = model_class(stated);
  if (name.empty()) {
    stated.refuse("architectures", R"(a list such as ["LlamaForCausalLM"])");
  }
  const auto family = std::ranges::find(k_families, name, &Family::model_class);
  if (family == k_families.end()) {
    throw Unsupported("it is a " + name);
  }
  if (stated.find("text_config") != nullptr && family->architecture != "gemma3") {
    throw Unsupported("its text model is a part of a larger one");
  }
  Architecture model{.name = std::string(family->architecture)};
  const JsonSection completed = stated.over({family->defaults, ""});
  const JsonSection config = model.is_lfm2() ? with_lfm2_keys_renamed(completed) : completed;
  model.layers = size_of(config, "num_hidden_layers", k_max_layers);
  model.context = size_of(config, "max_position_embeddings", INT_MAX);
  model.width = size_of(config, "hidden_size", k_max_width);
  model.feed_forward_width = size_of(config, "intermediate_size", k_max_width);
  model.heads = size_of(config, "num_attention_heads", k_max_heads);
  model.kv_heads = size_of(config, "num_key_value_heads", k_max_heads, model.heads);
  model.head_size = size_of(config, "head_dim", k_max_width, model.width / model.heads);
  model.vocabulary = size_of(config, "vocab_size", k_max_vocabulary);
  model.norm_epsilon = config.positive("rms_norm_eps").value_or(1e-6F);
  model.needs_own_head = !config.flag("tie_word_embeddings").value_or(true);
  model.rope = parse_rope(config, model.context);
  if (!model.is_llama() && model.rope.scaling == "llama3") {
    throw Unsupported("it scales positions as Llama 3 does");
  }
  if (model.is_gemma()) {
    model.sliding_period = sliding_period(config);
    model.sliding_window = model.sliding_period > 1 ? size_of(config, "sliding_window", INT_MAX) : 0;
    if (const auto cap = config.positive("final_logit_softcapping")) {
      model.scales[".final_logit_softcapping"] = *cap;
    }
  } else if (model.is_granite()) {
    read_granite(config, model);
    if (family->model_type == "granitemoehybrid") {
      read_granite_4(config, model);
    }
  } else if (model.is_lfm2()) {
    read_lfm2(config, model);
  }
  check_fixed_choices(config, model);
  return model;
}

void write_architecture(const Architecture& model, gguf_context* metadata) {
  const auto set_count = [&](const char* key, int value) {
    gguf_set_val_u32(metadata, (model.name + key).c_str(), value);
  };
  gguf_set_val_str(metadata, "general.architecture", model.name.c_str());
  set_count(".block_count", model.layers);
  set_count(".context_length", model.context);
  set_count(".embedding_length", model.width);
  set_count(".feed_forward_length", model.feed_forward_width);
  set_count(".attention.head_count", model.heads);
  if (model.is_lfm2()) {
    gguf_set_arr_data(metadata, "lfm2.attention.head_count_kv", GGUF_TYPE_INT32, model.layer_kv_heads.data(),
                      model.layer_kv_heads.size());
    set_count(".shortconv.l_cache", model.convolution_length);
    set_count(".vocab_size", model.vocabulary);
  } else {
    set_count(".attention.head_count_kv", model.kv_heads);
  }
  set_count(".attention.key_length", model.head_size);
  set_count(".attention.value_length", model.head_size);
  gguf_set_val_f32(metadata, (model.name + ".attention.layer_norm_rms_epsilon").c_str(), model.norm_epsilon);
  if (model.is_llama()) {
    set_count(".vocab_size", model.vocabulary);
    set_count(".rope.dimension_count", model.head_size);
  }
  if (model.sliding_window > 0) {
    set_count(".attention.sliding_window", model.sliding_window);
    if (model.sliding_period != k_usual_sliding_period) {
      set_count(".attention.sliding_window_pattern", model.sliding_period);
    }
  }
  for (const auto& [key, scale] : model.scales) {
    gguf_set_val_f32(metadata, (model.name + key).c_str(), scale);
  }
  if (model.fuses_gate_and_up) {
    // llama.cpp takes this key of Granite's to mean that it rotates at all.
    gguf_set_val_bool(metadata, "granite.rope.scaling.finetuned", model.rotates);
  }
  write_rope(model.rope, model.name, metadata);
}

} // namespace armdyno
