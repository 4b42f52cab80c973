#include "model/gguf/writer.hpp"
#include "protocol/log_probs.hpp"
#include "quantize/calibration/assembly.hpp"
#include "quantize/calibration/compensated.hpp"
#include "quantize/calibration/in_flight.hpp"
#include "quantize/calibration/overflow.hpp"
#include "quantize/calibration/requests.hpp"
#include "quantize/replay/pass.hpp"
#include "quantize/rounding/formats.hpp"
#include "support/random_matrices.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>

namespace armdyno {
namespace {

constexpr int k_width = 256;
constexpr int k_head = 32;
constexpr int k_vocabulary = 320;
constexpr int k_layers = 2;
constexpr int k_window = 80;

using Change = std::function<void(std::map<std::string, Matrix>&)>;

void write_tensors(GgufWriter& writer, const std::map<std::string, Matrix>& tensors) {
  for (const auto& [name, values] : tensors) {
    writer.declare(name, GGML_TYPE_F32, {values.columns(), values.rows()});
  }
  for (const auto& [name, values] : tensors) {
    writer.write(values.bytes());
  }
  writer.commit();
}

// Random weights and no tokenizer: enough for llama.cpp to build the architecture's graph.
void write_model(const fs::path& path, const std::string& architecture, const Change& change) {
  const bool gemma = architecture.starts_with("gemma");
  std::map<std::string, Matrix> tensors;
  const auto add = [&](const std::string& name, int64_t rows, int64_t columns) {
    tensors[name] = rows == 1
                        ? random_matrix(1, columns, tensors.size(), 0.3F, name.ends_with("bias") ? 0 : 1)
                        : random_matrix(rows, columns, tensors.size(), 1 / std::sqrt(static_cast<float>(columns)));
  };
  add("token_embd.weight", k_vocabulary, k_width);
  add("output_norm.weight", 1, k_width);
  for (int layer = 0; layer < k_layers; ++layer) {
    const std::string prefix = fmt::format("blk.{}.", layer);
    for (const auto& [name, rows] : {std::pair("q", k_width), {"k", k_width / 2}, {"v", k_width / 2}}) {
      add(prefix + "attn_" + name + ".weight", rows, k_width);
      if (architecture == "qwen2") {
        add(prefix + "attn_" + name + ".bias", 1, rows);
      }
    }
    for (const char* name : {"attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
      add(prefix + name + ".weight", k_width, k_width);
    }
    for (const char* name : {"attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm"}) {
      if (gemma || name[0] != 'p') {
        add(prefix + name + ".weight", 1, k_width);
      }
    }
    if (architecture.ends_with('3')) {
      add(prefix + "attn_q_norm.weight", 1, k_head);
      add(prefix + "attn_k_norm.weight", 1, k_head);
    }
  }

  change(tensors);

  GgufWriter writer(path);
  gguf_set_val_str(writer.metadata(), "general.architecture", architecture.c_str());
  gguf_set_val_str(writer.metadata(), "tokenizer.ggml.model", "none");
  gguf_set_val_f32(writer.metadata(), (architecture + ".attention.layer_norm_rms_epsilon").c_str(), 1e-6F);
  for (const auto& [key, value] : {std::pair("block_count", k_layers),
                                   {"context_length", 512},
                                   {"embedding_length", k_width},
                                   {"feed_forward_length", k_width},
                                   {"vocab_size", k_vocabulary},
                                   {"attention.head_count", k_width / k_head},
                                   {"attention.head_count_kv", k_width / k_head / 2},
                                   {"attention.sliding_window", gemma ? 24 : 0}}) {
    gguf_set_val_u32(writer.metadata(), (architecture + "." + key).c_str(), value);
  }
  if (architecture == "granite") {
    for (const auto& [key, value] : {std::pair("embedding_scale", 12.F),
                                     {"residual_scale", 0.25F},
                                     {"attention.scale", 0.1F},
                                     {"logit_scale", 4.F}}) {
      gguf_set_val_f32(writer.metadata(), (architecture + "." + key).c_str(), value);
    }
  }
  write_tensors(writer, tensors);
}

// It changes every matrix of the first layer by about a third.
void write_random_lora(const fs::path& path, const SourceTensors& model) {
  constexpr int rank = 4;
  std::map<std::string, Matrix> tensors;
  for (const GgufTensor& tensor : model.header().tensors()) {
    if (tensor.rows > 1 && layer_of(tensor.name) == 0) {
      tensors[tensor.name + ".lora_a"] = random_matrix(rank, tensor.columns, 100 + tensors.size(), 0.1F);
      tensors[tensor.name + ".lora_b"] = random_matrix(tensor.rows, rank, 100 + tensors.size(), 0.1F);
    }
  }
  GgufWriter writer(path);
  gguf_set_val_str(writer.metadata(), "general.type", "adapter");
  gguf_set_val_str(writer.metadata(), "general.architecture", model.header().text("general.architecture")->c_str());
  gguf_set_val_str(writer.metadata(), "adapter.type", "lora");
  write_tensors(writer, tensors);
}

Tokens random_window(unsigned seed) {
  std::mt19937 random(seed);
  Tokens window(k_window);
  std::ranges::generate(window, [&] { return random() % k_vocabulary; });
  return window;
}

// Three texts that start alike, in k_window tokens.
std::vector<Tokens> branching_texts() {
  std::vector texts(3, random_window(0));
  texts[0].resize(50);
  for (const auto& [text, shared] : {std::pair(1, 40), {2, 10}}) {
    texts[text].resize(shared + 15);
    std::iota(texts[text].begin() + shared, texts[text].end(), text);
  }
  return texts;
}

Window branching_window() {
  Window window;
  for (const Tokens& text : branching_texts()) {
    window.add(text);
  }
  return window;
}

// What something outside the file sees of it.
enum class Probe { logits, logits_with_lora, embeddings };

CacheKey fresh_key() {
  return {"test", "", random_hex(8)};
}

class TinyModel {
public:
  explicit TinyModel(const std::string& architecture, const Change& change = [](auto&) {}) {
    static const TemporaryDirectory cache;
    setenv("ARMDYNO_CACHE", cache.path().c_str(), 1);
    write_model(path(), architecture, change);
    m_tensors.emplace(path());
  }

  fs::path path() const { return m_folder.path() / "model.gguf"; }
  const SourceTensors& tensors() const { return *m_tensors; }
  std::optional<Graph> graph(const Tokens& window = random_window(0)) const {
    return record_graph(*load_plain_model(path()), tensors(), window);
  }

  Recipe recipe(ggml_type type) const {
    Recipe result;
    for (const GgufTensor& tensor : tensors().header().tensors()) {
      if (tensor.rows > 1) {
        result[tensor.name] = type;
      }
    }
    return result;
  }

  fs::path compensated(const Recipe& recipe) const {
    Shelf shelf(fresh_key());
    round_with_compensation(*graph(), tensors(), {windows(), 0, path()}, recipe, shelf);
    return assembled(recipe, shelf);
  }

  fs::path rounded_in_flight(const Recipe& recipe) const {
    Shelf shelf(fresh_key());
    round_in_flight(path(), tensors(), windows(), recipe, shelf);
    return assembled(recipe, shelf);
  }

  fs::path plain(const Recipe& recipe) const {
    Shelf shelf(fresh_key());
    for (const auto& [name, type] : recipe) {
      shelf.put(name, {pack_plainly(tensors().values(name).all(), type)});
    }
    return assembled(recipe, shelf);
  }

  // How far what llama.cpp makes of the file is from the original's, on text that calibration does not see.
  double error_of(const fs::path& file, Probe probe = Probe::logits) const {
    return relative_distance(outputs(file, probe), outputs(path(), probe));
  }

  Matrix outputs(const fs::path& file, Probe probe) const {
    const auto model = load_plain_model(file);
    auto params = llama_context_default_params();
    params.embeddings = probe == Probe::embeddings;
    const auto context = make_context(*model, params);
    if (probe == Probe::logits_with_lora) {
      const fs::path lora = m_folder.path() / "lora.gguf";
      write_random_lora(lora, tensors());
      llama_adapter_lora* adapter = llama_adapter_lora_init(model.get(), lora.c_str());
      float strength = 1;
      llama_set_adapters_lora(context.get(), &adapter, 1, &strength);
    }
    // One window is too few: a single token's error can decide it.
    constexpr int rows_per_window = 12;
    Matrix rows(8 * rows_per_window, params.embeddings ? k_width : k_vocabulary);
    for (int row = 0; row < rows.rows(); ++row) {
      if (row % rows_per_window == 0) {
        llama_memory_clear(llama_get_memory(context.get()), true);
      }
      const Tokens window = random_window(100 + row / rows_per_window);
      decode_next(context.get(), std::span(window).subspan(row % rows_per_window * 6, 6));
      const auto get = params.embeddings ? llama_get_embeddings_ith : llama_get_logits_ith;
      std::copy_n(get(context.get(), -1), rows.columns(), rows.row(row));
    }
    return rows;
  }

private:
  static Windows windows() {
    Windows result;
    for (unsigned seed = 1; seed <= 24; ++seed) {
      add_window(result, random_window(seed));
    }
    return result;
  }

  fs::path assembled(const Recipe& recipe, const Shelf& shelf) const {
    const fs::path file = m_folder.path() / (random_hex(8) + ".gguf");
    assemble_file(file, tensors(), recipe, shelf);
    return file;
  }

  TemporaryDirectory m_folder;
  std::optional<SourceTensors> m_tensors;
};

class EachArchitecture : public testing::TestWithParam<std::string> {
protected:
  TinyModel model{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Calibration, EachArchitecture, testing::Values("llama", "qwen2", "qwen3", "gemma3", "granite"),
                         [](const auto& test) { return test.param; });

TEST_P(EachArchitecture, SectionBySectionEqualsAWholePassOfLlamaCpp) {
  const auto graph = model.graph();
  ASSERT_TRUE(graph);
  EXPECT_EQ(graph->sections.size(), 2 * k_layers + 1);
  EXPECT_EQ(graph->logit_scale, GetParam() == "granite" ? 0.25F : 1);
  EXPECT_LT(replay_error(*graph, model.tensors(), random_window(0)), 0.015);
  EXPECT_GT(replay_error(*graph, model.tensors(), random_window(1)), 0.5);
}

TEST_P(EachArchitecture, GradientsMatchFiniteDifferences) {
  const auto graph = model.graph();
  const Window window = branching_window();
  for (const Section& section : std::span(graph->sections).subspan(1, 2)) {
    const auto weights = read_weights(section, model.tensors());
    const Matrix input = random_matrix(k_window, k_width, 1);
    const Matrix at_output = random_matrix(k_window, k_width, 2);
    Matrix gradient = Pass(section, weights, window, input.all())
                          .backward(section.last(), Matrix::copy_of(at_output.all()), [](int, const Matrix&) {});
    // Without the residual path, which would hide a wrong branch.
    add_scaled(gradient.all(), at_output.all(), -1);
    const auto loss_after = [&](float distance) {
      Matrix moved = Matrix::copy_of(input.all());
      add_scaled(moved.all(), gradient.all(), distance);
      return inner_product(Pass(section, weights, window, moved.all()).value(section.last()), at_output) -
             inner_product(moved, at_output);
    };
    EXPECT_NEAR((loss_after(0.02F) - loss_after(-0.02F)) / 0.04 / inner_product(gradient, gradient), 1, 0.03);
  }
}

TEST_P(EachArchitecture, TextsThatShareAWindowComeOutAsTheyDoAlone) {
  const auto graph = model.graph();
  const Section& attention = graph->sections[0];
  const auto weights = read_weights(attention, model.tensors());
  const auto run = [&](const Window& window) {
    const Matrix stream = embed(model.tensors().values(k_embedding_tensor), {&window, 1});
    return Matrix::copy_of(Pass(attention, weights, window, stream.all()).value(attention.last()).all());
  };
  const Window shared = branching_window();
  ASSERT_EQ(shared.size(), k_window);
  EXPECT_EQ(longest_text({&shared, 1}), branching_texts()[1]);
  for (const int text : {1, 2}) {
    Window alone;
    alone.add(branching_texts()[text]);
    EXPECT_LT(relative_distance(Matrix::copy_of(run(shared).all().some_rows(35 + 15 * text, 15)),
                                Matrix::copy_of(run(alone).all().some_rows(alone.size() - 15, 15))),
              1e-3);
  }
}

// Uneven channels invite rescaling, and a mean row invites its removal. Either would stand far above 8-bit rounding.
TEST(Calibration, TheFileStandsInForTheOriginalInLogitsEmbeddingsAndUnderALora) {
  const TinyModel model("llama", [](auto& tensors) {
    tensors["output.weight"] = random_matrix(k_vocabulary, k_width, 99, 0.06F, 0.06F);
    for (auto& [name, values] : tensors) {
      scale_columns(values.all(),
                    values.rows() > 1 ? std::array{2.F, 0.5F, 0.5F, 0.5F} : std::array{1.F, 1.F, 1.F, 1.F});
    }
  });
  ASSERT_GT(relative_distance(model.outputs(model.path(), Probe::logits_with_lora),
                              model.outputs(model.path(), Probe::logits)),
            0.1);
  const Recipe recipe = model.recipe(GGML_TYPE_Q8_0);
  const fs::path ours = model.compensated(recipe);
  const fs::path plain = model.plain(recipe);
  for (const Probe probe : {Probe::logits, Probe::logits_with_lora, Probe::embeddings}) {
    EXPECT_LT(model.error_of(ours, probe), 1.1 * model.error_of(plain, probe)) << static_cast<int>(probe);
  }
}

TEST_P(EachArchitecture, RoundingInFlightLosesLessThanPlainRounding) {
  const Recipe recipe = model.recipe(GGML_TYPE_Q4_0);
  EXPECT_LT(model.error_of(model.rounded_in_flight(recipe)), 0.95 * model.error_of(model.plain(recipe)));
}

TEST_P(EachArchitecture, FourBitsLoseLessThanWithPlainRounding) {
  const Recipe recipe = model.recipe(GGML_TYPE_Q4_0);
  EXPECT_LT(model.error_of(model.compensated(recipe)), 0.85 * model.error_of(model.plain(recipe)));
}

TEST(Calibration, RecipesMayMixAnyTypesAndLeaveTensorsOut) {
  const TinyModel model("qwen2");
  Recipe recipe = model.recipe(GGML_TYPE_Q4_K);
  recipe["output.weight"] = GGML_TYPE_IQ4_NL;
  recipe["blk.0.attn_v.weight"] = GGML_TYPE_Q6_K;
  recipe["blk.0.ffn_up.weight"] = GGML_TYPE_Q4_1;
  recipe["blk.1.attn_v.weight"] = GGML_TYPE_F16;
  recipe["blk.1.ffn_gate.weight"] = GGML_TYPE_Q5_0;
  recipe["blk.1.ffn_up.weight"] = GGML_TYPE_Q5_K;
  recipe.erase("token_embd.weight");
  recipe.erase("blk.1.attn_k.weight");
  recipe.erase("blk.0.attn_output.weight");
  EXPECT_LT(model.error_of(model.compensated(recipe)), 0.95 * model.error_of(model.plain(recipe)));
}

TEST(Calibration, AGraphWithAnUnknownOperationIsNotRecorded) {
  EXPECT_FALSE(TinyModel("gemma2").graph()); // It caps attention scores.
}

TEST(Requests, ThoseWithOneLongStartShareAWindowAndTheirAnswersCountMost) {
  std::vector<Passage> answered;
  for (int request = 0; request < 10; ++request) {
    Tokens tokens(1200, 7);
    tokens.resize(1250, 100 + request);
    answered.push_back({tokens, 1220});
  }
  answered.push_back({Tokens(40, 9), 30});
  const Windows windows = request_windows(answered, 4 * 311);
  ASSERT_EQ(windows.size(), 2U);
  EXPECT_EQ(windows[1].first_row, 1200 + 10 * 50);
  EXPECT_EQ(windows[0].positions.back(), 1249);
  for (int64_t token = 0; token < windows[0].size(); ++token) {
    const int position = windows[0].positions[token];
    ASSERT_EQ(windows[0].weights[token], position >= 1219 && position < 1249 ? 4 : 1) << token;
  }
}

TEST(Overflow, ATypeGivesWayToTheLargestSafeOneThatIsNoLarger) {
  const Peaks large_sums{.input = 3e3, .input_sum = 7e4, .output = 1e3};
  EXPECT_EQ(safe_type(GGML_TYPE_Q4_1, 64, large_sums), GGML_TYPE_Q4_0);
  EXPECT_EQ(safe_type(GGML_TYPE_Q5_1, 64, large_sums), GGML_TYPE_Q5_0);
  EXPECT_EQ(safe_type(GGML_TYPE_F16, 64, large_sums), GGML_TYPE_F16);
  const Peaks past_f16{.input = 97877, .input_sum = 97877, .output = 1e3};
  EXPECT_EQ(safe_type(GGML_TYPE_Q4_0, 256, past_f16), GGML_TYPE_IQ4_NL);
  EXPECT_EQ(safe_type(GGML_TYPE_F16, 256, past_f16), GGML_TYPE_BF16);
  EXPECT_EQ(safe_type(GGML_TYPE_Q8_0, 256, past_f16), GGML_TYPE_Q8_0);
  const Peaks past_q8_0{.input = 1e7, .input_sum = 1e7, .output = 1e3};
  EXPECT_EQ(safe_type(GGML_TYPE_Q4_0, 256, past_q8_0), GGML_TYPE_Q5_K);
  EXPECT_EQ(safe_type(GGML_TYPE_Q4_0, 64, past_q8_0), GGML_TYPE_BF16);
}

TEST(Checkpoint, RestoresTheLastSavedState) {
  const TinyModel with_a_cache("llama");
  Shelf shelf(fresh_key());
  Matrix state;
  EXPECT_EQ(Checkpoint(shelf, "../state").restore(state), 0);
  Checkpoint(shelf, "../state").reached(7, random_matrix(3, 5, 1));
  EXPECT_EQ(Checkpoint(shelf, "../state").restore(state), 7);
  EXPECT_EQ(state.bytes(), random_matrix(3, 5, 1).bytes());
}

} // namespace
} // namespace armdyno
