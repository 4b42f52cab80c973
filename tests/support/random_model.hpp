#pragma once

#include "model/gguf/writer.hpp"
#include "model/source/source.hpp"
#include "util/file.hpp"
#include "util/hash.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <llama.h>

#include <algorithm>
#include <map>
#include <random>

namespace armdyno {

// Three markers, the bytes, and letters alone and in pairs. Returns its size.
inline int64_t write_vocabulary(gguf_context* metadata) {
  std::vector<std::string> texts{"<unk>", "<s>", "</s>"};
  std::vector<int32_t> types{LLAMA_TOKEN_TYPE_UNKNOWN, LLAMA_TOKEN_TYPE_CONTROL, LLAMA_TOKEN_TYPE_CONTROL};
  for (int byte = 0; byte < 256; ++byte) {
    texts.push_back(fmt::format("<0x{:02X}>", byte));
  }
  types.resize(texts.size(), LLAMA_TOKEN_TYPE_BYTE);
  texts.emplace_back("▁");
  for (char first = 'a'; first <= 'z'; ++first) {
    texts.push_back({first});
    for (const char second : std::string_view("aeiounrst")) {
      texts.push_back({first, second});
    }
  }
  types.resize(texts.size(), LLAMA_TOKEN_TYPE_NORMAL);
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), [](const std::string& text) { return text.c_str(); });
  gguf_set_val_str(metadata, "tokenizer.ggml.model", "llama");
  gguf_set_arr_str(metadata, "tokenizer.ggml.tokens", pointers.data(), pointers.size());
  gguf_set_arr_data(metadata, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types.data(), types.size());
  return std::ssize(texts);
}

// Gives each test a folder and a cache of its own.
class WithRandomModel : public testing::Test {
protected:
  WithRandomModel() { setenv("ARMDYNO_CACHE", (m_folder.path() / "cache").c_str(), 1); }

  fs::path path(const std::string& name) const { return m_folder.path() / name; }

  // Rows of 64 and of 256 weights, so that K-quants fit some matrices and not others.
  SourceModel random_model(uint32_t context = 96, const std::string& chat_template = {}, float scale = 1) const {
    const fs::path gguf = path(random_hex(4) + ".gguf");
    GgufWriter writer(gguf);
    gguf_set_val_str(writer.metadata(), "general.architecture", "llama");
    gguf_set_val_u32(writer.metadata(), "llama.context_length", context);
    gguf_set_val_u32(writer.metadata(), "llama.embedding_length", 64);
    gguf_set_val_u32(writer.metadata(), "llama.feed_forward_length", 256);
    gguf_set_val_u32(writer.metadata(), "llama.block_count", 11);
    gguf_set_val_u32(writer.metadata(), "llama.attention.head_count", 1);
    gguf_set_val_f32(writer.metadata(), "llama.attention.layer_norm_rms_epsilon", 1e-5F);
    if (!chat_template.empty()) {
      gguf_set_val_str(writer.metadata(), "tokenizer.chat_template", chat_template.c_str());
    }
    std::map<std::string, std::vector<int64_t>> shapes{{"token_embd", {64, write_vocabulary(writer.metadata())}},
                                                       {"output_norm", {64}}};
    const decltype(shapes) layer_shapes{{"attn_norm", {64}},     {"attn_q", {64, 64}},      {"attn_k", {64, 64}},
                                        {"attn_v", {64, 64}},    {"attn_output", {64, 64}}, {"ffn_norm", {64}},
                                        {"ffn_gate", {64, 256}}, {"ffn_up", {64, 256}},     {"ffn_down", {256, 64}}};
    for (int layer = 0; layer < 11; ++layer) {
      for (const auto& [name, shape] : layer_shapes) {
        shapes[fmt::format("blk.{}.{}", layer, name)] = shape;
      }
    }
    for (const auto& [name, shape] : shapes) {
      writer.declare(name + ".weight", GGML_TYPE_F32, shape);
    }
    std::mt19937 random(1);
    for (const auto& [name, shape] : shapes) {
      std::vector<float> values(shape.size() == 1 ? shape[0] : shape[0] * shape[1], 1);
      std::normal_distribution<float> normal(0, name == "token_embd" ? 0.2F : 0.06F);
      if (shape.size() == 2) {
        std::ranges::generate(values, [&] { return scale * normal(random); });
      }
      writer.write({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
    }
    writer.commit();
    return {.name = "random", .origin = gguf, .gguf = gguf, .key = sha256(read_file(gguf)), .type = "F32"};
  }

private:
  TemporaryDirectory m_folder;
};

} // namespace armdyno
