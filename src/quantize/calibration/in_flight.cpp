#include "quantize/calibration/in_flight.hpp"

#include "linalg/products.hpp"
#include "quantize/replay/graph.hpp"
#include "quantize/rounding/group.hpp"
#include "util/progress.hpp"

#include <cmath>
#include <set>

namespace armdyno {
namespace {

// In one copy's widest activation, to bound the memory.
constexpr int64_t k_most_activations = int64_t{1} << 26;

enum class Copy { original, rounded };

Matrix rows_of(const ggml_tensor* tensor, Copy copy) {
  const int64_t half = ggml_nrows(tensor) / 2;
  return copy_rows(tensor, copy == Copy::rounded ? half : 0, half);
}

Matrix what_rounding_lost(const ggml_tensor* tensor) {
  Matrix lost = rows_of(tensor, Copy::original);
  add_scaled(lost.all(), rows_of(tensor, Copy::rounded).all(), -1);
  return lost;
}

// The product, if any, that this node adds into the residual stream, and what it is multiplied by on the way.
std::pair<const ggml_tensor*, float> added_product(const ggml_tensor* sum) {
  const auto is_bias = [](const ggml_tensor* node) {
    return node->op == GGML_OP_ADD && node->src[1]->op == GGML_OP_NONE;
  };
  for (int side = 0; side < 2 && sum->op == GGML_OP_ADD && !is_bias(sum); ++side) {
    const ggml_tensor* node = sum->src[side];
    float factor = 1;
    for (; is_bias(node) || node->op == GGML_OP_SCALE || node->op == GGML_OP_RESHAPE; node = node->src[0]) {
      factor *= node->op == GGML_OP_SCALE ? std::bit_cast<float>(node->op_params[0]) : 1;
    }
    if (node->op == GGML_OP_MUL_MAT && multiplies_weights(node) && node->ne[0] == sum->ne[0] &&
        ggml_nelements(node) == ggml_nelements(sum) && factor != 0) {
      return {node, factor};
    }
  }
  return {nullptr, 0};
}

// A product comes before what reads it, so this takes a short pass of its own.
std::set<std::string> find_stream_writers(llama_model& model, const Tokens& text) {
  std::set<std::string> names;
  ObservedContext(model, {2, 2, 1}, [&](ggml_tensor* node) {
    if (const ggml_tensor* product = added_product(node).first) {
      names.insert(product->src[0]->name);
    }
    return false;
  }).run(std::vector(2, Tokens{text[0], text[1]}));
  return names;
}

class Rounder {
public:
  Rounder(const SourceTensors& tensors, const Recipe& recipe, Shelf& shelf, int64_t sequences,
          std::set<std::string> stream_writers)
      : m_tensors(tensors), m_recipe(recipe), m_shelf(shelf), m_sequences(sequences),
        m_stream_writers(std::move(stream_writers)),
        m_progress("Rounding weights", static_cast<double>(recipe.size())) {}

  bool wants(const ggml_tensor* node) const {
    const ggml_tensor* added = added_product(node).first;
    return added != nullptr ? m_waiting.contains(added) : multiplies_weights(node) && m_recipe.contains(name_of(node));
  }

  void visit(const ggml_tensor* node) {
    if (const auto [added, factor] = added_product(node); added != nullptr) {
      const Matrix inputs = std::move(m_waiting.extract(added).mapped());
      compensate(added, inputs, what_rounding_lost(node), node, factor);
    } else if (node->op == GGML_OP_MUL_MAT_ID) {
      round_experts(node);
    } else if (has_a_row_for_each_token(node)) {
      Matrix inputs = rows_of(node->src[1], Copy::rounded);
      if (m_stream_writers.contains(name_of(node))) {
        m_waiting[node] = std::move(inputs);
      } else {
        compensate(node, inputs, what_rounding_lost(node->src[1]), node, 1);
      }
    }
  }

  // Tables that are only looked up, and matrices that the text did not reach.
  void round_the_rest() {
    for (const auto& [name, type] : m_recipe) {
      check_interrupt();
      if (!m_shelf.has(name)) {
        const Matrix weights = m_tensors.values(name);
        shelve(name, pack_plainly(weights.all(), type, std::vector(weights.columns(), 1.F)));
      }
    }
  }

private:
  std::string name_of(const ggml_tensor* product) const {
    const std::string name = product->src[0]->name;
    return name == k_embedding_tensor && m_recipe.contains(k_separate_head_tensor) ? k_separate_head_tensor : name;
  }

  bool has_a_row_for_each_token(const ggml_tensor* product) const {
    const int64_t planes = product->ne[2] * product->ne[3];
    return ggml_is_matrix(product->src[0]) && (planes == m_sequences || (planes == 1 && product->ne[1] % 2 == 0));
  }

  void shelve(const std::string& name, std::string_view packed) {
    m_shelf.put(name, {packed});
    m_progress.advance();
  }

  // `result` is the product itself, and `lost` is of its input; or both are of the stream that it is added into.
  void compensate(const ggml_tensor* product_node, const Matrix& inputs, const Matrix& lost, const ggml_tensor* result,
                  float factor) {
    const std::string name = name_of(product_node);
    if (!m_shelf.has(name)) {
      std::vector<float> factors(inputs.rows(), 1);
      damp_outliers(inputs, factors);
      damp_outliers(lost, factors);
      const BriefMatrix samples = narrowed(inputs.all(), factors.data());
      const Matrix moments = gram(samples.all());
      Matrix weights = m_tensors.values(name);
      if (name != k_embedding_tensor) { // whose rows are the model's inputs too
        Matrix misses = product(narrowed(lost.all(), factors.data()).all().transposed(), samples.all());
        Matrix correction = correction_for(std::move(misses), moments, inputs.rows());
        if (result == product_node) {
          correction = product(weights.all(), correction.all());
        }
        add_scaled(weights.all(), correction.all(), 1 / factor);
      }
      shelve(name, round_alone({std::move(weights), m_recipe.at(name)}, moments, inputs.rows()));
    }
    if (layer_of(name)) {
      Matrix change = unpack(m_shelf.get(name).bytes(), m_recipe.at(name), inputs.columns());
      add_scaled(change.all(), m_tensors.values(name).all(), -1);
      const Matrix moved = product(narrowed(inputs.all()).all(), narrowed(change.all()).all().transposed());
      for (int64_t row = 0; row < moved.rows(); ++row) {
        add_scaled({float_row(result, moved.rows() + row), 1, moved.columns()}, moved.all().some_rows(row, 1), factor);
      }
    }
  }

  // Each is rounded for the tokens that are routed to it. The copies may be routed apart, so there is no aim.
  void round_experts(const ggml_tensor* node) {
    const std::string name = name_of(node);
    if (m_shelf.has(name)) {
      return;
    }
    const ggml_tensor* input = node->src[1];
    const ggml_tensor* choices = node->src[2];
    std::vector<std::vector<const float*>> routed(node->src[0]->ne[2]);
    for (int64_t token = choices->ne[1] / 2; token < choices->ne[1]; ++token) {
      const auto* experts = reinterpret_cast<const int32_t*>(float_row(choices, token));
      for (int64_t slot = 0; slot < choices->ne[0]; ++slot) {
        routed.at(experts[slot]).push_back(float_row(input, token * input->ne[1] + slot % input->ne[1]));
      }
    }
    const Matrix weights = m_tensors.values(name);
    const int64_t rows = node->src[0]->ne[1];
    std::string packed;
    for (int64_t expert = 0; expert < std::ssize(routed); ++expert) {
      Matrix inputs = Matrix::zeros(std::ssize(routed[expert]) + 1, weights.columns());
      for (int64_t row = 0; row + 1 < inputs.rows(); ++row) {
        std::copy_n(routed[expert][row], inputs.columns(), inputs.row(row));
      }
      std::vector<float> factors(inputs.rows(), 1);
      damp_outliers(inputs, factors);
      const Matrix moments = gram(narrowed(inputs.all(), factors.data()).all());
      const auto own_rows = weights.all().some_rows(expert * rows, rows);
      packed += round_alone({Matrix::copy_of(own_rows), m_recipe.at(name)}, moments, inputs.rows());
    }
    shelve(name, packed);
  }

  const SourceTensors& m_tensors;
  const Recipe& m_recipe;
  Shelf& m_shelf;
  int64_t m_sequences;
  std::set<std::string> m_stream_writers;
  std::map<const ggml_tensor*, Matrix> m_waiting; // the inputs of those that are not added into the stream yet
  Progress m_progress;
};

} // namespace

void round_in_flight(const fs::path& gguf, const SourceTensors& tensors, const Windows& windows, const Recipe& recipe,
                     Shelf& shelf) {
  const auto model = load_plain_model(gguf);
  const int64_t widest = std::ranges::max_element(tensors.header().tensors(), {}, &GgufTensor::columns)->columns;
  const std::vector<Tokens> texts =
      equal_texts(windows, llama_model_n_ctx_train(model.get()), k_most_activations / widest);
  std::vector<Tokens> twice = texts;
  twice.append_range(texts);

  Rounder rounder(tensors, recipe, shelf, std::ssize(twice), find_stream_writers(*model, texts[0]));
  ObservedContext(
      *model, affordable_shape(*model, twice), [&](ggml_tensor* node) { return rounder.wants(node); },
      [&](ggml_tensor* node) { rounder.visit(node); })
      .run(twice);
  rounder.round_the_rest();
}

} // namespace armdyno
