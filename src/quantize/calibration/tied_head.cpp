#include "quantize/calibration/tied_head.hpp"

#include "quantize/replay/pass.hpp"
#include "quantize/rounding/formats.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <cmath>

namespace armdyno {
namespace {

constexpr int64_t k_input_block = 256;
constexpr float k_input_levels = 127;
// A channel over this many times the median's size is scaled by the root of its excess.
constexpr float k_caps_tried[] = {20, 12, 8, 5};

// The tensors around the scaled stretch of the residual stream, which ends after the first layer.
struct Makers {
  std::string attention_gain;
  std::string attention_output;
  std::string feed_forward_gain;
  std::string head_gain;
};

// Empty unless the section's first products read a norm's gain.
std::string input_gain(const Section& section, const SourceTensors& tensors) {
  const Step& step = section.steps[section.steps[section.product_groups().at(0)[0]].inputs[0]];
  return step.operation == Operation::gain && tensors.at(step.tensor).type == GGML_TYPE_F32 ? step.tensor : "";
}

std::optional<Makers> find_makers(const Graph& graph, const SourceTensors& tensors, const Recipe& recipe) {
  if (graph.sections.size() < 3) {
    return std::nullopt;
  }
  const Section& first = graph.sections[0];
  const int output = first.product_groups().back()[0];
  const Makers makers{input_gain(first, tensors), first.steps[output].tensor, input_gain(graph.sections[1], tensors),
                      input_gain(graph.sections.back(), tensors)};
  const bool scalable = first.readers(output) == std::vector{first.last()} &&
                        recipe.contains(makers.attention_output) &&
                        find_format(recipe.at(makers.attention_output)) != nullptr;
  const bool normed = !makers.attention_gain.empty() && !makers.feed_forward_gain.empty() && !makers.head_gain.empty();
  return scalable && normed ? std::optional(makers) : std::nullopt;
}

std::vector<float> scales_for(const Matrix& head_inputs, float cap) {
  std::vector<float> sizes(head_inputs.columns());
  for (int64_t row = 0; row < head_inputs.rows(); ++row) {
    std::ranges::transform(sizes, std::span(head_inputs.row(row), sizes.size()), sizes.begin(),
                           [](float size, float value) { return std::hypot(size, value); });
  }
  const float limit = cap * median_entry(sizes);
  std::ranges::transform(sizes, sizes.begin(),
                         [limit](float size) { return limit > 0 && size > limit ? std::sqrt(size / limit) : 1; });
  return sizes;
}

// How much larger the typical row has become.
float growth(const Matrix& scaled, const Matrix& plain) {
  std::vector<float> ratios = row_energies(scaled.all());
  std::ranges::transform(ratios, row_energies(plain.all()), ratios.begin(),
                         [](float now, float before) { return before > 0 ? std::sqrt(now / before) : 1; });
  return median_entry(std::move(ratios));
}

// How far the logits spread for each unit of error in a channel.
std::vector<float> column_variances(const Matrix& head, std::span<const float> row_weights) {
  std::vector<double> means(head.columns());
  std::vector<double> squares(head.columns());
  for (int64_t row = 0; row < head.rows(); ++row) {
    for (int64_t column = 0; column < head.columns(); ++column) {
      const double weight = head.row(row)[column];
      means[column] += row_weights[row] * weight;
      squares[column] += row_weights[row] * weight * weight;
    }
  }
  std::vector<float> variances(head.columns());
  std::ranges::transform(squares, means, variances.begin(),
                         [](double square, double mean) { return square - mean * mean; });
  return variances;
}

// One set of scales on its way through the model.
struct Trial {
  TiedHeadBalance balance;
  Matrix stream;

  void undo_scales_in(const std::string& gain, float growth) {
    std::ranges::transform(balance.column_scales, std::back_inserter(balance.factors[gain]),
                           [growth](float scale) { return growth / scale; });
  }

  // With the section's weights as they would be in the file.
  void advance_through(const Section& section, const std::vector<StepWeights>& original, const SourceTensors& tensors,
                       int until) {
    const auto is_changed = [&](const Step& step) { return balance.factors.contains(step.tensor); };
    std::vector<StepWeights> changed;
    if (std::ranges::any_of(section.steps, is_changed)) {
      changed = read_weights(section, tensors);
      for (size_t index = 0; index < changed.size(); ++index) {
        if (const Step& step = section.steps[index]; is_changed(step) && step.operation == Operation::product) {
          narrow(tensors.values(step.tensor).all(), changed[index].matrix.all(), balance.factors[step.tensor].data());
        } else if (is_changed(step)) {
          scale_columns(changed[index].vector.all(), balance.factors[step.tensor]);
        }
      }
    }
    advance(section, changed.empty() ? original : changed, until, stream.all(), stream.rows());
  }

  // Once the stream has become the head's input.
  double loss(const Matrix& expected, std::span<const float> variances) const {
    double sum = 0;
    for (int64_t row = 0; row < expected.rows(); ++row) {
      const float* inputs = stream.row(stream.rows() - expected.rows() + row);
      for (int64_t first = 0; first < expected.columns(); first += k_input_block) {
        const auto block = std::span(inputs, expected.columns()).subspan(first, k_input_block);
        const auto [least, greatest] = std::ranges::minmax(block);
        const double step = std::max(-least, greatest) / k_input_levels;
        for (int64_t column = first; column < first + k_input_block; ++column) {
          const double scale = balance.column_scales[column];
          const double error = inputs[column] * scale - expected.row(row)[column];
          sum += variances[column] * (error * error + step * step * scale * scale / 12);
        }
      }
    }
    return sum / 2 / static_cast<double>(expected.rows());
  }
};

// The first trial scales nothing.
void advance_to_head(std::span<Trial> trials, const Graph& graph, const SourceTensors& tensors, const Makers& makers) {
  Progress progress("Balancing the output head", static_cast<double>(graph.sections.size()));
  for (const Section& section : graph.sections) {
    const auto weights = read_weights(section, tensors);
    parallel_for(trials.size(), [&](size_t index) {
      trials[index].advance_through(section, weights, tensors, graph.exit_step(section));
    });
    if (&section == graph.sections.data()) {
      for (Trial& trial : trials.subspan(1)) {
        trial.undo_scales_in(makers.feed_forward_gain, growth(trial.stream, trials[0].stream));
      }
    }
    progress.advance();
  }
}

} // namespace

void TiedHeadBalance::apply(const Section& section, const Recipe& recipe, const SourceTensors& tensors,
                            PackedTensors& packed) const {
  for (const Step& step : section.steps) {
    if (const auto found = factors.find(step.tensor); found != factors.end()) {
      rescale_channels(step.tensor, found->second, recipe, tensors, packed);
    }
  }
}

bool rounds_input_coarsely(ggml_type type) {
  return ggml_blck_size(type) == k_input_block;
}

TiedHeadBalance balance_tied_head(const Graph& graph, const SourceTensors& tensors, const Recipe& recipe,
                                  const Tokens& window, std::span<const float> row_weights) {
  const Matrix embedding = tensors.values(k_embedding_tensor);
  const auto makers = find_makers(graph, tensors, recipe);
  std::vector<Trial> trials;
  trials.push_back({{std::vector<float>(embedding.columns(), 1)}, embed(embedding, {window})});
  for (const float cap : k_caps_tried) {
    if (auto scales = scales_for(graph.head_inputs, cap); makers && scales != trials.back().balance.column_scales) {
      Trial& trial = trials.emplace_back(Trial{{scales}, embed(embedding, {window})});
      scale_columns(trial.stream.all(), scales);
      trial.undo_scales_in(makers->attention_gain, growth(trial.stream, trials[0].stream));
      trial.balance.factors[makers->attention_output] = std::move(scales);
      trial.undo_scales_in(makers->head_gain, 1);
    }
  }

  if (makers && trials.size() > 1) {
    advance_to_head(trials, graph, tensors, *makers);
  } else {
    trials[0].stream = Matrix::copy_of(graph.head_inputs.all());
  }

  const auto variances = column_variances(embedding, row_weights);
  for (Trial& trial : trials) {
    trial.balance.loss = trial.loss(graph.head_inputs, variances);
  }
  return std::ranges::min_element(trials, {}, [](const Trial& trial) { return trial.balance.loss; })->balance;
}

} // namespace armdyno
