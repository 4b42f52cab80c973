#include "quantize/plan/kl_survey.hpp"

#include "linalg/products.hpp"
#include "quantize/calibration/sensitivity.hpp"
#include "quantize/plan/rounding_loss.hpp"
#include "quantize/replay/pass.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <numeric>

namespace armdyno {
namespace {

constexpr int64_t k_most_tokens = 8192;

// The first rows that are rounded together.
RowSample layer_sample(const Matrix& weights, const Matrix& output_moments) {
  const int64_t rows = output_moments.columns();
  const std::vector<float> row_weights = output_diagonal(output_moments);
  const std::vector<float> energies = row_energies(weights.all());
  const auto importance = [&](int64_t count) {
    return std::inner_product(row_weights.begin(), row_weights.begin() + count, energies.begin(), 1e-30);
  };
  GroupMember sample{Matrix::copy_of(weights.all().some_rows(0, rows)),
                     GGML_TYPE_Q4_0,
                     Matrix::copy_of(output_moments.all().some_rows(0, rows)),
                     {row_weights.begin(), row_weights.begin() + rows}};
  auto prices = column_products(sample.weights, product(sample.output_moments.all(), sample.weights.all()));
  return {std::move(sample), importance(weights.rows()) / importance(rows) / 2, std::move(prices)};
}

// The user's requests, and the first of the other windows.
std::span<const Window> surveyed_windows(const CalibrationText& text) {
  const size_t others = k_most_tokens / text.windows.back().size();
  return std::span(text.windows).first(std::min(text.windows.size(), text.request_windows + others));
}

class Survey {
public:
  Survey(const Graph& graph, const SourceTensors& tensors, const CalibrationText& text)
      : m_graph(graph), m_tensors(tensors), m_sensitivity(graph, tensors, text),
        m_all_tokens(token_count(text.windows)), m_windows(surveyed_windows(text)) {}

  KlEstimates run() {
    Progress progress("Measuring what each matrix loses in each type", static_cast<double>(m_graph.sections.size()));
    Matrix stream = embed(m_tensors.values(k_embedding_tensor), m_windows);
    for (const Section& section : std::span(m_graph.sections).first(m_graph.sections.size() - 1)) {
      survey_section(section, stream);
      progress.advance();
    }
    survey_vocabulary(statistics_of(advance(m_graph.sections.back(), stream)[0]));
    return std::move(m_estimates);
  }

private:
  // Takes the stream through the section. Returns each group's inputs, with every token weighted.
  std::vector<BriefMatrix> advance(const Section& section, Matrix& stream) const {
    const auto weights = read_weights(section, m_tensors);
    const auto groups = section.product_groups();
    std::vector<BriefMatrix> inputs;
    std::vector<std::vector<float>> factors;
    for (const auto& group : groups) {
      inputs.emplace_back(stream.rows(), weights[group[0]].matrix.columns());
      factors.push_back(token_factors(section.steps[group[0]].tensor, stream.rows()));
    }
    parallel_for(m_windows.size(), [&](size_t index) {
      const Window& window = m_windows[index];
      Pass pass(section, weights, window, window.rows_of(stream.all()));
      for (size_t group = 0; group < groups.size(); ++group) {
        const Matrix& input = pass.value(section.steps[groups[group][0]].inputs[0]);
        narrow(input.all(), window.rows_of(inputs[group].all()), &factors[group][window.first_row]);
      }
      std::ranges::copy(pass.value(m_graph.exit_step(section)).values(), stream.row(window.first_row));
    });
    return inputs;
  }

  void survey_section(const Section& section, Matrix& stream) {
    const auto groups = section.product_groups();
    const auto inputs = advance(section, stream);
    for (size_t group = 0; group < groups.size(); ++group) {
      std::vector<RowSample> samples;
      for (const int step : groups[group]) {
        const std::string& name = section.steps[step].tensor;
        samples.push_back(layer_sample(m_tensors.values(name), m_sensitivity.output_moments(name)));
      }
      const auto results = rounding_losses(std::move(samples), statistics_of(inputs[group]));
      for (size_t member = 0; member < results.size(); ++member) {
        m_estimates.multiplied[section.steps[groups[group][member]].tensor] = results[member];
      }
    }
  }

  // The first tokens stand for all.
  std::vector<float> token_factors(const std::string& product, int64_t count) const {
    std::vector<float> weights = m_sensitivity.token_weights(product);
    const double all = std::reduce(weights.begin(), weights.end(), 0.0);
    weights.resize(count);
    const double scale = all / (std::reduce(weights.begin(), weights.end(), 0.0) + 1e-30);
    std::ranges::transform(weights, weights.begin(), [scale](float weight) { return weight * scale; });
    return square_roots(std::move(weights));
  }

  // A table that is only looked up has no noise in its input.
  KlByType round_vocabulary(const std::string& name, const InputStatistics& inputs) const {
    Matrix rows = draw_rows(m_tensors.values(name), m_sensitivity.head_row_weights(), k_vocabulary_rows);
    auto prices = inputs.noise.empty() ? std::vector<float>() : head_channel_prices(rows);
    std::vector<RowSample> samples;
    samples.push_back({{std::move(rows), GGML_TYPE_Q4_0, {}, std::vector<float>(k_vocabulary_rows, 1)},
                       0.5 / k_vocabulary_rows,
                       std::move(prices)});
    return rounding_losses(std::move(samples), inputs)[0];
  }

  void survey_vocabulary(InputStatistics head) {
    const InputStatistics lookups{m_sensitivity.embedding_moments(), m_all_tokens};
    m_estimates.looked_up[k_embedding_tensor] = round_vocabulary(k_embedding_tensor, lookups);
    head.moments = m_sensitivity.head_moments();
    head.tokens = m_all_tokens;
    m_estimates.multiplied[k_separate_head_tensor] = round_vocabulary(k_separate_head_tensor, head);
    if (m_tensors.head_is_tied()) {
      add_scaled(head.moments.all(), lookups.moments.all());
      m_estimates.multiplied[k_embedding_tensor] = round_vocabulary(k_embedding_tensor, head);
    }
  }

  const Graph& m_graph;
  const SourceTensors& m_tensors;
  Sensitivity m_sensitivity;
  int64_t m_all_tokens;
  std::span<const Window> m_windows;
  KlEstimates m_estimates;
};

} // namespace

std::optional<KlEstimates> survey_rounding(const SourceModel& model, const Recipe& matrices,
                                           const CalibrationText& text) {
  const ScopedBufferReuse reuse;
  const SourceTensors tensors(model.gguf);
  const auto graph = checked_graph(model.gguf, tensors, text.windows, matrices);
  return graph ? std::optional(Survey(*graph, tensors, text).run()) : std::nullopt;
}

} // namespace armdyno
