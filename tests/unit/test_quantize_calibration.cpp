#include "model/gguf/writer.hpp"
#include "quantize/calibration/assembly.hpp"
#include "quantize/calibration/compensated.hpp"
#include "quantize/replay/pass.hpp"
#include "quantize/rounding/formats.hpp"
#include "support/random_matrices.hpp"
#include "util/hash.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

namespace armdyno {
namespace {

constexpr int k_width = 256;
constexpr int k_head = 32;
constexpr int k_vocabulary = 320;
constexpr int k_layers = 2;
constexpr int k_window = 80;

using Change = std::function<void(std::map<std::string, Matrix>&)>;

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
  for (const auto& [name, values] : tensors) {
    writer.declare(name, GGML_TYPE_F32, {values.columns(), values.rows()});
  }
  for (const auto& [name, values] : tensors) {
    writer.write(values.bytes());
  }
  writer.commit();
}

Tokens random_window(unsigned seed) {
  std::mt19937 random(seed);
  Tokens window(k_window);
  std::ranges::generate(window, [&] { return random() % k_vocabulary; });
  return window;
}

class TinyModel {
public:
  explicit TinyModel(const std::string& architecture, const Change& change = [](auto&) {}) {
    setenv("ARMDYNO_CACHE", m_folder.path().c_str(), 1);
    write_model(path(), architecture, change);
    m_tensors.emplace(path());
  }
  ~TinyModel() { unsetenv("ARMDYNO_CACHE"); }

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

  // How far llama.cpp's logits for the file are from the original's, on text that calibration does not see.
  double error_of(const Recipe& recipe) const {
    CalibrationText text{{}, "text"};
    for (unsigned seed = 1; seed <= 24; ++seed) {
      text.windows.push_back(random_window(seed));
    }
    const Shelf shelf(m_folder.path() / random_hex(8));
    round_with_compensation(*graph(text.windows[0]), tensors(), text, recipe, shelf);
    return error_of(recipe, shelf);
  }

  double error_of_plain(const Recipe& recipe) const {
    const Shelf shelf(m_folder.path() / random_hex(8));
    for (const auto& [name, type] : recipe) {
      shelf.put(name, pack_plainly(tensors().values(name).all(), type));
    }
    return error_of(recipe, shelf);
  }

private:
  double error_of(const Recipe& recipe, const Shelf& shelf) const {
    const fs::path file = m_folder.path() / "rounded.gguf";
    assemble_file(file, tensors(), recipe, shelf);
    return relative_distance(centred_logits(file), centred_logits(path()));
  }

  static Matrix centred_logits(const fs::path& file) {
    const auto model = load_plain_model(file);
    const auto context = make_context(*model, llama_context_default_params());
    Matrix logits(12, k_vocabulary);
    Tokens window = random_window(0);
    for (int64_t row = 0; row < logits.rows(); ++row) {
      EXPECT_EQ(llama_decode(context.get(), llama_batch_get_one(&window[row * 6], 6)), 0);
      const std::span values(llama_get_logits_ith(context.get(), -1), k_vocabulary);
      const float mean = std::reduce(values.begin(), values.end()) / k_vocabulary;
      std::ranges::transform(values, logits.row(row), [mean](float value) { return value - mean; });
    }
    return logits;
  }

  TemporaryDirectory m_folder;
  std::optional<SourceTensors> m_tensors;
};

class EachArchitecture : public testing::TestWithParam<std::string> {
protected:
  TinyModel model{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Calibration, EachArchitecture, testing::Values("llama", "qwen2", "qwen3", "gemma3"),
                         [](const auto& test) { return test.param; });

TEST_P(EachArchitecture, SectionBySectionEqualsAWholePassOfLlamaCpp) {
  const auto graph = model.graph();
  ASSERT_TRUE(graph);
  EXPECT_EQ(graph->sections.size(), 2 * k_layers + 1);
  EXPECT_TRUE(graph->logits_are_final);
  EXPECT_LT(replay_error(*graph, model.tensors(), random_window(0)), 0.015);
  EXPECT_GT(replay_error(*graph, model.tensors(), random_window(1)), 0.5);
}

TEST_P(EachArchitecture, GradientsMatchFiniteDifferences) {
  const auto graph = model.graph();
  for (const Section& section : std::span(graph->sections).subspan(1, 2)) {
    const auto weights = read_weights(section, model.tensors());
    const Matrix input = random_matrix(k_window, k_width, 1);
    const Matrix at_output = random_matrix(k_window, k_width, 2);
    Matrix gradient = Pass(section, weights, input.all())
                          .backward(section.last(), Matrix::copy_of(at_output.all()), [](int, const Matrix&) {});
    // Without the residual path, which would hide a wrong branch.
    add_scaled(gradient.all(), at_output.all(), -1);
    const auto loss_after = [&](float distance) {
      Matrix moved = Matrix::copy_of(input.all());
      add_scaled(moved.all(), gradient.all(), distance);
      return inner_product(Pass(section, weights, moved.all()).value(section.last()), at_output) -
             inner_product(moved, at_output);
    };
    EXPECT_NEAR((loss_after(0.02F) - loss_after(-0.02F)) / 0.04 / inner_product(gradient, gradient), 1, 0.03);
  }
}

// At eight bits, a channel that was scaled on one side only would stand far above the rounding.
TEST_P(EachArchitecture, ScalingChannelsKeepsWhatTheModelComputes) {
  Recipe recipe = model.recipe(GGML_TYPE_Q8_0);
  recipe["output.weight"] = GGML_TYPE_Q8_0;
  EXPECT_LT(model.error_of(recipe), 1.05 * model.error_of_plain(recipe));
}

TEST_P(EachArchitecture, FourBitsLoseLessThanWithPlainRounding) {
  const Recipe recipe = model.recipe(GGML_TYPE_Q4_0);
  EXPECT_LT(model.error_of(recipe), 0.85 * model.error_of_plain(recipe));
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
  EXPECT_LT(model.error_of(recipe), 0.95 * model.error_of_plain(recipe));
}

// Against plain rounding, for a tied Q6_K head whose input has a few huge channels. `early_size` is theirs
// in the first layer, against the other channels.
double error_with_huge_head_inputs(const std::string& architecture, float early_size) {
  const TinyModel model(architecture, [&](auto& tensors) {
    for (const int channel : {3, 100, 201}) {
      tensors["output_norm.weight"].row(0)[channel] = 50;
      scale_columns(tensors["token_embd.weight"].all().some_columns(channel, 1), std::array{early_size});
      scale_columns(tensors["blk.0.attn_output.weight"].all().some_rows(channel, 1), std::vector(k_width, early_size));
    }
  });
  Recipe recipe = model.recipe(GGML_TYPE_Q8_0);
  recipe["token_embd.weight"] = GGML_TYPE_Q6_K;
  return model.error_of(recipe) / model.error_of_plain(recipe);
}

TEST(Calibration, ATiedHeadIsBalancedWhereHugeChannelsStartSmall) {
  EXPECT_LT(error_with_huge_head_inputs("llama", 0.02F), 0.6);
}

TEST_P(EachArchitecture, ATiedHeadIsLeftAloneWhereBalancingWouldHarm) {
  EXPECT_LT(error_with_huge_head_inputs(GetParam(), 1), 1.1);
}

TEST(Calibration, AGraphWithAnUnknownOperationIsNotRecorded) {
  EXPECT_FALSE(TinyModel("gemma2").graph()); // It caps attention scores.
}

TEST(Checkpoint, RestoresTheLastSavedState) {
  const TemporaryDirectory folder;
  const Shelf shelf(folder.path());
  Matrix state;
  EXPECT_EQ(Checkpoint(shelf, "../state").restore(state), 0);
  Checkpoint(shelf, "../state").reached(7, random_matrix(3, 5, 1));
  EXPECT_EQ(Checkpoint(shelf, "../state").restore(state), 7);
  EXPECT_EQ(state.bytes(), random_matrix(3, 5, 1).bytes());
}

} // namespace
} // namespace armdyno
