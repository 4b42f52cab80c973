#include "quantize/plan/probe_survey.hpp"

#include "cache/cache.hpp"
#include "protocol/log_probs.hpp"
#include "quantize/plan/rounding_loss.hpp"
#include "quantize/replay/graph.hpp"
#include "quantize/sources.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"

#include <cmath>
#include <numeric>
#include <random>

namespace armdyno {
namespace {

constexpr int64_t k_layer_rows = 128;
constexpr int64_t k_surveyed_tokens = 4096;
constexpr int64_t k_head_tokens = 2048;
constexpr int64_t k_probe_tokens = 64;
constexpr int64_t k_probe_texts = 2;
// One matrix's own error would drown in that of 16-bit arithmetic.
constexpr double k_probe_energy = 16;
// Finished files lose this much more for each unit that probing finds than for each that gradients do: 1.47 on GPT-2,
// and about 1.6 on generated models of six architectures.
constexpr double k_against_gradients = 1.5;

bool looks_weights_up(const ggml_tensor* node) {
  return node->op == GGML_OP_GET_ROWS && node->src[0]->op == GGML_OP_NONE;
}

// The head has its own name here even if it is tied.
std::string name_of(const ggml_tensor* node) {
  const std::string name = node->src[0]->name;
  return name == k_embedding_tensor && !looks_weights_up(node) ? k_separate_head_tensor : name;
}

std::vector<float> token_counts(const std::vector<Tokens>& texts, int64_t vocabulary) {
  std::vector<float> counts(vocabulary);
  for (const Tokens& text : texts) {
    std::ranges::for_each(text, [&](llama_token token) { ++counts.at(token); });
  }
  return counts;
}

InputStatistics statistics_at(const ggml_tensor* node) {
  const int64_t columns = node->src[0]->ne[0];
  if (looks_weights_up(node)) { // every channel of a row counts alike, and that is certain
    InputStatistics alike{Matrix::zeros(columns, columns), std::numeric_limits<int>::max()};
    for (int64_t channel = 0; channel < columns; ++channel) {
      alike.moments.row(channel)[channel] = 1;
    }
    return alike;
  }
  const Matrix inputs = copy_rows(node->src[1], 0, ggml_nrows(node->src[1]));
  std::vector<float> factors(inputs.rows(), 1);
  damp_outliers(inputs, factors);
  for (float& factor : factors) {
    factor /= std::sqrt(static_cast<float>(inputs.rows())); // for means, not sums
  }
  return statistics_of(narrowed(inputs.all(), factors.data()));
}

// The variance that each type adds to an entry of the node.
KlByType errors_at(const ggml_tensor* node, const SourceTensors& tensors, const std::vector<Tokens>& texts) {
  const std::string name = name_of(node);
  const Matrix weights = tensors.values(name);
  const bool is_vocabulary = name == k_embedding_tensor || name == k_separate_head_tensor;
  Matrix rows = is_vocabulary ? draw_rows(weights, token_counts(texts, weights.rows()), k_vocabulary_rows)
                              : draw_rows(weights, std::vector<float>(weights.rows(), 1), k_layer_rows);
  const int64_t count = rows.rows();
  auto prices = looks_weights_up(node) ? std::vector<float>()
                : is_vocabulary        ? head_channel_prices(rows)
                                       : column_products(rows, rows);
  std::vector<RowSample> samples;
  samples.push_back({{std::move(rows), GGML_TYPE_Q4_0, {}, std::vector<float>(count, 1)},
                     1.0 / static_cast<double>(count * (looks_weights_up(node) ? weights.columns() : 1)),
                     std::move(prices)});
  return rounding_losses(std::move(samples), statistics_at(node))[0];
}

std::map<std::string, KlByType> measure_errors(llama_model& model, const SourceTensors& tensors, const Windows& windows,
                                               int64_t tokens, const std::function<bool(const std::string&)>& wanted,
                                               Progress& progress) {
  const auto texts = equal_texts(windows, llama_model_n_ctx_train(&model), tokens);
  std::map<std::string, KlByType> errors;
  ObservedContext(
      model, affordable_shape(model, texts),
      [&](const ggml_tensor* node) {
        return (multiplies_weights(node) || looks_weights_up(node)) && wanted(name_of(node)) &&
               !errors.contains(name_of(node));
      },
      [&](const ggml_tensor* node) {
        errors[name_of(node)] = errors_at(node, tensors, texts);
        progress.advance();
      })
      .run(texts);
  return errors;
}

// Finds what noise at one matrix's output costs.
class Prober {
public:
  Prober(llama_model& model, const Windows& windows)
      : m_texts(equal_texts(std::span(windows).last(std::min<size_t>(windows.size(), k_probe_texts)),
                            std::min<int64_t>(k_probe_tokens, llama_model_n_ctx_train(&model)),
                            k_probe_tokens * k_probe_texts)),
        m_context(
            model, {m_texts.size(), m_texts[0].size(), m_texts[0].size() * 3 / 4},
            [this](const ggml_tensor* node) {
              return (multiplies_weights(node) || looks_weights_up(node)) && name_of(node) == m_matrix;
            },
            [this](const ggml_tensor* node) { disturb(node); }),
        m_original(log_probs()) {}

  // The KL for each unit of variance.
  double price(const std::string& matrix, double variance) {
    m_matrix = matrix;
    m_reach = static_cast<float>(std::sqrt(variance));
    const Matrix disturbed = log_probs();
    const double kl = std::transform_reduce(
        m_original.values().begin(), m_original.values().end(), disturbed.values().begin(), 0.0, std::plus(),
        [](float was, float is) { return std::exp(was) * (was - is + std::expm1(is - was)); });
    return kl / static_cast<double>(disturbed.rows()) / variance;
  }

private:
  void disturb(const ggml_tensor* node) {
    for (int64_t row = 0; row < ggml_nrows(node); ++row) {
      for (float& value : std::span(float_row(node, row), node->ne[0])) {
        value += m_random() > std::minstd_rand::max() / 2 ? m_reach : -m_reach;
      }
    }
  }

  Matrix log_probs() {
    m_context.run(m_texts);
    Matrix logits = Matrix::copy_of(m_context.logits());
    for (int64_t row = 0; row < logits.rows(); ++row) {
      const std::span values(logits.row(row), logits.columns());
      const float normalizer = log_sum_exp(values, values[likeliest_token(values)]);
      std::ranges::for_each(values, [&](float& value) { value = std::max(value - normalizer, k_least_log_prob); });
    }
    return logits;
  }

  std::vector<Tokens> m_texts;
  std::string m_matrix;
  float m_reach = 0;
  std::minstd_rand m_random;
  ObservedContext m_context;
  Matrix m_original;
};

} // namespace

KlEstimates survey_by_probing(const SourceModel& source, const Recipe& matrices, const CalibrationText& text) {
  const SourceTensors tensors(source.gguf);
  const auto model = load_plain_model(source.gguf);
  Progress progress("Measuring what each matrix loses in each type", 2.0 * static_cast<double>(matrices.size()));
  auto losses = measure_errors(
      *model, tensors, text.windows, k_surveyed_tokens,
      [&](const std::string& name) { return matrices.contains(name) || name == k_separate_head_tensor; }, progress);

  Prober prober(*model, text.windows);
  for (auto& [name, by_type] : losses) {
    if (!by_type.empty()) {
      const double largest = std::ranges::max_element(by_type, {}, &KlByType::value_type::second)->second;
      const double price = k_against_gradients * prober.price(name, k_probe_energy * largest + 1e-30);
      std::ranges::for_each(by_type, [&](auto& entry) { entry.second *= price; });
    }
    progress.advance();
  }

  KlEstimates estimates;
  for (const GgufTensor& tensor : read_gguf_info(source.gguf).multiplied_tensors()) {
    if (matrices.contains(tensor.name)) {
      estimates.multiplied[tensor.name] = {};
    }
  }
  for (const auto& [name, type] : matrices) {
    // What the text never reached has no known price, so it keeps 8 bits.
    (estimates.multiplied.contains(name) ? estimates.multiplied : estimates.looked_up)[name] =
        losses.contains(name) ? losses[name] : KlByType{{type, 0}};
  }
  if (tensors.head_is_tied() && estimates.multiplied.contains(k_embedding_tensor)) {
    estimates.looked_up[k_embedding_tensor] = losses[k_embedding_tensor];
    for (const auto& [type, loss] : estimates.multiplied[k_separate_head_tensor] = losses[k_separate_head_tensor]) {
      estimates.multiplied[k_embedding_tensor][type] += loss;
    }
  }
  return estimates;
}

KlByType head_errors(const SourceModel& model, const CalibrationText& text) {
  return cached_json({"estimates", assets::k_plan_sources, {"head", text.key}}, [&]() -> Json {
    Progress progress("Measuring what the head loses in each type", 1);
    return measure_errors(
        *load_plain_model(model.gguf), SourceTensors(model.gguf), text.windows, k_head_tokens,
        [](const std::string& name) { return name == k_separate_head_tensor; }, progress)[k_separate_head_tensor];
  });
}

} // namespace armdyno
