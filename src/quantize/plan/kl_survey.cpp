#include "quantize/plan/kl_survey.hpp"

#include "linalg/products.hpp"
#include "quantize/calibration/sensitivity.hpp"
#include "quantize/replay/pass.hpp"
#include "quantize/rounding/exact.hpp"
#include "quantize/rounding/group.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <numeric>

namespace armdyno {
namespace {

constexpr int64_t k_most_tokens = 8192;
constexpr int64_t k_rows_for_each_type = 32;
constexpr int64_t k_vocabulary_rows = 1024;

// Before a quantized product, ggml rounds the input to 8 bits, in blocks as long as the type's.
constexpr float k_input_levels = 127;

// A matrix, or rows that stand for it.
struct Subject {
  GroupMember sample;
  double scale;                      // from the sample's rounding cost to the whole matrix's KL
  std::vector<float> channel_prices; // the cost of noise in each channel of the input; empty for a lookup
  bool on_q4_0_grid = pack_if_on_q4_0_grid(sample.weights).has_value();
};

// Of the input that some products share.
struct InputStatistics {
  Matrix moments;
  int64_t tokens;
  std::map<int64_t, std::vector<float>>
      noise; // by block length: the energy that rounding adds in each block's channels
};

InputStatistics statistics_of(const BriefMatrix& inputs) {
  InputStatistics result{gram(inputs.all()), inputs.rows()};
  for (int64_t token = 0; token < inputs.rows(); ++token) {
    const Matrix row = widened(inputs.all().some_rows(token, 1));
    for (const int64_t length : {ggml_blck_size(GGML_TYPE_Q8_0), ggml_blck_size(GGML_TYPE_Q8_K)}) {
      std::vector<float>& noise = result.noise[length];
      noise.resize(inputs.columns() / length);
      for (size_t block = 0; block < noise.size(); ++block) {
        const auto [least, greatest] = std::ranges::minmax(row.values().subspan(block * length, length));
        const float step = std::max(-least, greatest) / k_input_levels;
        noise[block] += step * step / 12;
      }
    }
  }
  return result;
}

// The diagonal of transposed(left) * right.
std::vector<float> column_products(const Matrix& left, const Matrix& right) {
  std::vector<float> sums(left.columns());
  for (int64_t row = 0; row < left.rows(); ++row) {
    for (int64_t column = 0; column < left.columns(); ++column) {
      sums[column] += left.row(row)[column] * right.row(row)[column];
    }
  }
  return sums;
}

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
Subject layer_subject(const Matrix& weights, const Matrix& output_moments) {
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

// Softmax ignores what noise in the head's input adds to all logits alike.
std::vector<float> head_channel_prices(const Matrix& rows) {
  const std::vector<float> evenly(rows.rows(), 1.F / static_cast<float>(rows.rows()));
  const Matrix mean = product({evenly.data(), 1, rows.rows(), rows.rows()}, rows.all());
  Matrix centred = Matrix::copy_of(rows.all());
  add_scaled(centred.all(), {mean.row(0), rows.rows(), rows.columns(), 0}, -1);
  return column_products(centred, centred);
}

double input_rounding_cost(const Subject& subject, const InputStatistics& inputs, ggml_type type) {
  const int64_t length = ggml_blck_size(type);
  double cost = 0;
  for (size_t channel = 0; channel < subject.channel_prices.size(); ++channel) {
    cost += subject.channel_prices[channel] * inputs.noise.at(length)[channel / length];
  }
  return cost;
}

// Each subject is rounded to Q4_0. A few of its rows in every type show how the others compare.
std::vector<KlByType> round_subjects(std::vector<Subject> subjects, const InputStatistics& inputs) {
  const auto types = calibrated_types_for(inputs.moments.rows());
  std::vector<KlByType> results(subjects.size());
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
  const auto rounded = round_group(std::move(members), inputs.moments, inputs.tokens);
  const auto q4_0 = std::ranges::find(types, GGML_TYPE_Q4_0) - types.begin();
  for (size_t index = 0; index < subjects.size(); ++index) {
    const RoundedMatrix& whole = rounded[index * (types.size() + 1)];
    const RoundedMatrix* few = &whole + 1;
    for (size_t type = 0; type < types.size(); ++type) {
      const bool exact = types[type] == GGML_TYPE_Q4_0 && subjects[index].on_q4_0_grid;
      const double weights_cost = exact ? 0 : whole.cost * few[type].cost / (few[q4_0].cost + 1e-30);
      const double input_cost = input_rounding_cost(subjects[index], inputs, types[type]);
      results[index][types[type]] = subjects[index].scale * (weights_cost + input_cost);
    }
  }
  return results;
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
      std::vector<Subject> subjects;
      for (const int step : groups[group]) {
        const std::string& name = section.steps[step].tensor;
        subjects.push_back(layer_subject(m_tensors.values(name), m_sensitivity.output_moments(name)));
      }
      const auto results = round_subjects(std::move(subjects), statistics_of(inputs[group]));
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
    std::vector<Subject> subjects;
    subjects.push_back({{std::move(rows), GGML_TYPE_Q4_0, {}, std::vector<float>(k_vocabulary_rows, 1)},
                        0.5 / k_vocabulary_rows,
                        std::move(prices)});
    return round_subjects(std::move(subjects), inputs)[0];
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
