#include "quantize/plan/kl_survey.hpp"

#include "linalg/products.hpp"
#include "quantize/calibration/folding.hpp"
#include "quantize/calibration/sensitivity.hpp"
#include "quantize/calibration/tied_head.hpp"
#include "quantize/replay/pass.hpp"
#include "quantize/rounding/feedback.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <numeric>

namespace armdyno {
namespace {

constexpr int64_t k_most_tokens = 8192;
constexpr int64_t k_rows_for_each_type = 32;
constexpr int64_t k_vocabulary_rows = 1024;

// A matrix, or rows that stand for it.
struct Subject {
  const GgufTensor* tensor;
  GroupMember sample;
  double scale; // from the sample's rounding cost to the whole matrix's KL
};

// `count` rows, each as often as its weight says.
Matrix draw_rows(const Matrix& matrix, std::span<const float> weights, int64_t count) {
  std::vector<double> cumulative(weights.size());
  std::inclusive_scan(weights.begin(), weights.end(), cumulative.begin(), std::plus(), 0.0);
  std::vector<int> rows(count);
  for (int64_t index = 0; index < count; ++index) {
    const double point = (static_cast<double>(index) + 0.5) / static_cast<double>(count) * cumulative.back();
    rows[index] =
        static_cast<int>(std::lower_bound(cumulative.begin(), cumulative.end() - 1, point) - cumulative.begin());
  }
  return gathered(matrix.all(), rows, {});
}

// The first rows that are rounded together.
Subject layer_subject(const GgufTensor& tensor, const Matrix& weights, const Matrix& output_moments) {
  const int64_t rows = output_moments.columns();
  const std::vector<float> row_weights = output_diagonal(output_moments);
  const std::vector<float> energies = row_energies(weights.all());
  const auto importance = [&](int64_t count) {
    return std::inner_product(row_weights.begin(), row_weights.begin() + count, energies.begin(), 1e-30);
  };
  return {&tensor,
          {Matrix::copy_of(weights.all().some_rows(0, rows)),
           GGML_TYPE_Q4_0,
           Matrix::copy_of(output_moments.all().some_rows(0, rows)),
           {row_weights.begin(), row_weights.begin() + rows}},
          importance(weights.rows()) / importance(rows) / 2};
}

Subject vocabulary_subject(const GgufTensor& tensor, const Matrix& rows) {
  return {&tensor,
          {Matrix::copy_of(rows.all()), GGML_TYPE_Q4_0, {}, std::vector<float>(rows.rows(), 1)},
          0.5 / static_cast<double>(rows.rows())};
}

// Each subject is rounded to Q4_0. A few of its rows in every type show how the others compare.
std::vector<KlByType> round_subjects(std::vector<Subject> subjects, const Matrix& moments,
                                     const ChannelFreedom& freedom, int64_t tokens) {
  auto types = types_for(*subjects[0].tensor);
  const ggml_type own_type = types.back();
  types.pop_back();
  std::vector<KlByType> results(subjects.size(), {{own_type, 0}});
  if (types.empty()) {
    return results;
  }

  std::vector<GroupMember> members;
  for (Subject& subject : subjects) {
    const Matrix few = draw_rows(subject.sample.weights, subject.sample.row_weights, k_rows_for_each_type);
    members.push_back(std::move(subject.sample));
    for (const ggml_type type : types) {
      members.push_back({Matrix::copy_of(few.all()), type, {}, std::vector<float>(few.rows(), 0)});
    }
  }
  const auto costs = round_group(std::move(members), moments, freedom, tokens).costs;
  const auto q4_0 = std::ranges::find(types, GGML_TYPE_Q4_0) - types.begin();
  for (size_t index = 0; index < subjects.size(); ++index) {
    const double* own = &costs[index * (types.size() + 1)];
    for (size_t type = 0; type < types.size(); ++type) {
      results[index][types[type]] = subjects[index].scale * own[0] * own[1 + type] / (own[1 + q4_0] + 1e-30);
    }
  }
  return results;
}

class Survey {
public:
  Survey(const Graph& graph, const SourceTensors& tensors, const CalibrationText& text, Recipe recipe)
      : m_graph(graph), m_tensors(tensors), m_recipe(std::move(recipe)), m_sensitivity(graph, tensors, text),
        m_window_tokens(std::ssize(text.windows[0])), m_all_tokens(m_window_tokens * std::ssize(text.windows)),
        m_windows(text.windows.begin(),
                  text.windows.begin() + std::min(std::ssize(text.windows), k_most_tokens / m_window_tokens)) {}

  KlEstimates run() {
    Progress progress("Measuring what each matrix loses in each type", static_cast<double>(m_graph.sections.size()));
    Matrix stream = embed(m_tensors.values(k_embedding_tensor), m_windows);
    for (const Section& section : std::span(m_graph.sections).first(m_graph.sections.size() - 1)) {
      survey_section(section, stream);
      progress.advance();
    }
    survey_vocabulary();
    return std::move(m_estimates);
  }

private:
  void survey_section(const Section& section, Matrix& stream) {
    const auto weights = read_weights(section, m_tensors);
    const auto groups = section.product_groups();
    std::vector<BriefMatrix> inputs;
    std::vector<std::vector<float>> factors;
    for (const auto& group : groups) {
      inputs.emplace_back(stream.rows(), weights[group[0]].matrix.columns());
      factors.push_back(token_factors(section.steps[group[0]].tensor, stream.rows()));
    }
    parallel_for(m_windows.size(), [&](size_t window) {
      const int64_t first = static_cast<int64_t>(window) * m_window_tokens;
      Pass pass(section, weights, stream.all().some_rows(first, m_window_tokens));
      for (size_t group = 0; group < groups.size(); ++group) {
        narrow(pass.value(section.steps[groups[group][0]].inputs[0]).all(),
               inputs[group].all().some_rows(first, m_window_tokens), &factors[group][first]);
      }
      std::ranges::copy(pass.value(section.last()).values(), stream.row(first));
    });

    for (size_t group = 0; group < groups.size(); ++group) {
      std::vector<Subject> subjects;
      for (const int step : groups[group]) {
        const std::string& name = section.steps[step].tensor;
        subjects.push_back(
            layer_subject(m_tensors.at(name), m_tensors.values(name), m_sensitivity.output_moments(name)));
      }
      const Folding folding(section, section.steps[groups[group][0]].inputs[0], m_recipe, m_tensors);
      const auto results =
          round_subjects(std::move(subjects), gram(inputs[group].all()), folding.freedom(), stream.rows());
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

  // Every other product's input is balanced, so that rounding it costs little.
  void add_input_rounding(KlByType& tied_head, std::span<const float> row_weights) const {
    if (std::ranges::any_of(tied_head, rounds_input_coarsely, &KlByType::value_type::first)) {
      const double loss = balance_tied_head(m_graph, m_tensors, m_recipe, m_windows[0], row_weights).loss;
      for (auto& [type, kl] : tied_head) {
        kl += rounds_input_coarsely(type) ? loss : 0;
      }
    }
  }

  void survey_vocabulary() {
    const auto row_weights = m_sensitivity.head_row_weights();
    const auto draw = [&](const std::string& name) {
      return draw_rows(m_tensors.values(name), row_weights, k_vocabulary_rows);
    };
    const auto round = [&](const std::string& name, const Matrix& rows, const Matrix& moments,
                           const ChannelFreedom& freedom) {
      std::vector<Subject> subjects;
      subjects.push_back(vocabulary_subject(m_tensors.at(name), rows));
      return round_subjects(std::move(subjects), moments, freedom, m_all_tokens)[0];
    };

    const Matrix embedding = draw(k_embedding_tensor);
    Matrix moments = m_sensitivity.embedding_moments();
    m_estimates.looked_up[k_embedding_tensor] = round(k_embedding_tensor, embedding, moments, {});
    if (m_tensors.head_is_tied()) {
      add_scaled(moments.all(), m_sensitivity.head_moments().all());
      m_estimates.multiplied[k_embedding_tensor] = round(k_embedding_tensor, embedding, moments, {});
      add_input_rounding(m_estimates.multiplied[k_embedding_tensor], row_weights);
    }

    Matrix head = draw(k_separate_head_tensor);
    if (m_graph.logits_are_final) { // as the quantizer does, since softmax ignores the mean row
      const std::vector<float> evenly(head.rows(), 1.F / static_cast<float>(head.rows()));
      const Matrix mean = product({evenly.data(), 1, head.rows(), head.rows()}, head.all());
      add_scaled(head.all(), {mean.row(0), head.rows(), head.columns(), 0}, -1);
    }
    const Section& last = m_graph.sections.back();
    const Folding folding(last, m_graph.exit_step(last), m_recipe, m_tensors);
    m_estimates.multiplied[k_separate_head_tensor] =
        round(k_separate_head_tensor, head, m_sensitivity.head_moments(), folding.freedom());
  }

  const Graph& m_graph;
  const SourceTensors& m_tensors;
  Recipe m_recipe;
  Sensitivity m_sensitivity;
  int64_t m_window_tokens;
  int64_t m_all_tokens;
  std::vector<Tokens> m_windows;
  KlEstimates m_estimates;
};

} // namespace

std::optional<KlEstimates> survey_rounding(const SourceModel& model, const std::vector<GgufTensor>& matrices,
                                           const CalibrationText& text) {
  const ScopedBufferReuse reuse;
  const SourceTensors tensors(model.gguf);
  Recipe recipe{{k_separate_head_tensor, GGML_TYPE_Q4_0}};
  for (const GgufTensor& matrix : matrices) {
    recipe[matrix.name] = GGML_TYPE_Q4_0;
  }
  const auto graph = checked_graph(model.gguf, tensors, text.windows[0]);
  if (!graph) {
    return std::nullopt;
  }
  KlEstimates estimates = Survey(*graph, tensors, text, std::move(recipe)).run();
  const bool complete = std::ranges::all_of(matrices, [&](const GgufTensor& matrix) {
    return estimates.multiplied.contains(matrix.name) || estimates.looked_up.contains(matrix.name);
  });
  return complete ? std::optional(std::move(estimates)) : std::nullopt;
}

} // namespace armdyno
