#include "model/convert/rope.hpp"

#include "model/convert/unsupported.hpp"

#include <cmath>
#include <numbers>

namespace armdyno {

Rope parse_rope(const JsonSection& config, int context) {
  const JsonSection all =
      config.section(config.find("rope_parameters") != nullptr ? "rope_parameters" : "rope_scaling");
  const JsonSection own = all.find("full_attention") != nullptr ? all.section("full_attention") : all;
  const JsonSection stated = own.over(config);
  if (stated.real("partial_rotary_factor").value_or(1) != 1) {
    throw Unsupported("it rotates only a part of each head");
  }
  Rope rope;
  rope.base = stated.positive("rope_theta").value_or(1e4F);
  rope.sliding_base = all.section("sliding_attention").positive("rope_theta");
  if (!rope.sliding_base) {
    rope.sliding_base = config.positive("rope_local_base_freq");
  }

  const std::string kind = own.text("rope_type").value_or(own.text("type").value_or("default"));
  // Dynamic scaling changes nothing within the trained context.
  if (kind == "default" || kind == "dynamic") {
    return rope;
  }
  if (kind != "linear" && kind != "yarn" && kind != "llama3") {
    throw Unsupported("its rope_type is " + kind);
  }
  if (!own.positive("factor")) {
    own.refuse("factor", "stated for rope_type " + kind);
  }
  rope.scaling = kind;
  rope.factor = *own.positive("factor");
  rope.original_context = stated.count("original_max_position_embeddings").value_or(context);
  rope.low_frequency_factor = own.positive("low_freq_factor").value_or(1);
  rope.high_frequency_factor = own.positive("high_freq_factor").value_or(4);
  for (const auto& [theirs, ours] : {std::pair{"extrapolation_factor", "yarn_ext_factor"},
                                     {"attn_factor", "yarn_attn_factor"},
                                     {"attention_factor", "yarn_attn_factor"},
                                     {"beta_fast", "yarn_beta_fast"},
                                     {"beta_slow", "yarn_beta_slow"}}) {
    if (const auto value = own.positive(theirs); value && kind == "yarn") {
      rope.yarn[ours] = *value;
    }
  }
  return rope;
}

void write_rope(const Rope& rope, const std::string& architecture, gguf_context* metadata) {
  const auto key = [&](const std::string& end) { return architecture + ".rope." + end; };
  gguf_set_val_f32(metadata, key("freq_base").c_str(), rope.base);
  if (rope.sliding_base) {
    gguf_set_val_f32(metadata, key("freq_base_swa").c_str(), *rope.sliding_base);
  }
  if (rope.scaling == "linear" || rope.scaling == "yarn") {
    gguf_set_val_str(metadata, key("scaling.type").c_str(), rope.scaling.c_str());
    gguf_set_val_f32(metadata, key("scaling.factor").c_str(), rope.factor);
  }
  if (rope.scaling == "yarn") {
    gguf_set_val_u32(metadata, key("scaling.original_context_length").c_str(), rope.original_context);
  }
  for (const auto& [name, value] : rope.yarn) {
    gguf_set_val_f32(metadata, key("scaling." + name).c_str(), value);
  }
}

std::vector<float> frequency_divisors(const Rope& rope, int head_size) {
  std::vector<float> divisors;
  // Each step rounds to float where PyTorch does, so that the bytes match llama.cpp's converter's.
  for (int pair = 0; rope.scaling == "llama3" && pair < head_size / 2; ++pair) {
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(head_size);
    const float frequency = 1 / static_cast<float>(std::pow(double{rope.base}, double{exponent}));
    const float wavelength = (1 / frequency) * (2 * std::numbers::pi_v<float>);
    const float turns = (1 / wavelength) * static_cast<float>(rope.original_context);
    if (turns >= rope.high_frequency_factor) {
      divisors.push_back(1);
    } else if (turns <= rope.low_frequency_factor) {
      divisors.push_back(rope.factor);
    } else {
      const float kept = (turns - rope.low_frequency_factor) / (rope.high_frequency_factor - rope.low_frequency_factor);
      divisors.push_back(1 / ((1 - kept) / rope.factor + kept));
    }
  }
  return divisors;
}

} // namespace armdyno
