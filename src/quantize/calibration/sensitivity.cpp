#include "quantize/calibration/sensitivity.hpp"

#include "linalg/products.hpp"
#include "linalg/simd.hpp"
#include "quantize/replay/operations.hpp"
#include "quantize/replay/pass.hpp"
#include "quantize/rounding/feedback.hpp"
#include "quantize/sources.hpp"
#include "util/json.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <cmath>
#include <map>
#include <numeric>
#include <random>

namespace armdyno {
namespace {

constexpr int64_t k_logit_rows_at_once = 128;
// A token that counts for x times the median token is damped by (x + start) to the power of minus `k_tempering`. A
// start near 0 would lift tokens of no consequence, and the huge errors of attention sinks would then ruin the aim.
constexpr float k_tempering_start = 1.0F;
constexpr float k_tempering = 0.6F;

// For each token, the energy of the input of some products and that of the gradient at their outputs.
enum EnergyRow { input_energy, gradient_energy };

double sum(std::span<const float> values) {
  return std::reduce(values.begin(), values.end(), 0.0) + 1e-30;
}

std::span<const float> row_of(const Matrix& matrix, int64_t row) {
  return {matrix.row(row), static_cast<size_t>(matrix.columns())};
}

// In the loss, a token's part is the product of its two energies. Left as it is, a few tokens would be all that
// counts, so large parts are damped. Returns weights for the moments of the side that `other` is not.
std::vector<float> tempered_weights(const Matrix& energies, EnergyRow other) {
  std::vector<float> parts(energies.columns());
  std::ranges::transform(row_of(energies, input_energy), row_of(energies, gradient_energy), parts.begin(),
                         std::multiplies());
  const double median = median_entry(parts) + 1e-30;
  std::vector<float> weights(parts.size());
  for (size_t token = 0; token < parts.size(); ++token) {
    weights[token] = energies.row(other)[token] * std::pow(parts[token] / median + k_tempering_start, -k_tempering);
  }
  return weights;
}

std::vector<float> with_sum(std::vector<float> weights, double wanted) {
  const double factor = wanted / sum(weights);
  std::ranges::transform(weights, weights.begin(), [factor](float weight) { return weight * factor; });
  return weights;
}

Matrix weighted_moments(Slice<const float> samples, std::vector<float> weights) {
  const std::vector<float> factors = square_roots(std::move(weights));
  return gram(narrowed(samples, factors.data()).all());
}

std::vector<float> input_weights(const Matrix& energies) {
  return with_sum(tempered_weights(energies, gradient_energy),
                  sum(row_of(energies, gradient_energy)) / energies.columns());
}

// Turns probabilities into a random gradient whose covariance is the Fisher information of the softmax. Random
// signs for all tokens are steadier than one sampled label. Adds each token's variance to `variances`.
ARMDYNO_VECTORIZED float draw_gradient(float* values, int64_t count, uint32_t seed, float weight, float* variances) {
  float total = 0;
  float total_variance = 0;
#pragma omp simd reduction(+ : total, total_variance)
  for (int64_t token = 0; token < count; ++token) {
    uint32_t bits = (static_cast<uint32_t>(token) ^ seed) * 0x9E3779B1U;
    bits = (bits ^ (bits >> 15U)) * 0x85EBCA6BU;
    const float variance = weight * values[token] * (1 - values[token]);
    variances[token] += variance;
    total_variance += variance;
    values[token] = std::copysign(std::sqrt(values[token]), std::bit_cast<float>(bits));
    total += values[token];
  }
  const float root = std::sqrt(weight);
#pragma omp simd
  for (int64_t token = 0; token < count; ++token) {
    values[token] = root * (values[token] - values[token] * values[token] * total);
  }
  return total_variance;
}

class Measurement {
public:
  Measurement(const Graph& graph, const SourceTensors& tensors, const CalibrationText& text, Shelf& shelf)
      : m_graph(graph), m_tensors(tensors), m_windows(text.windows), m_shelf(shelf),
        m_tokens(token_count(text.windows)) {}

  void run() {
    const auto count = std::ssize(m_graph.sections);
    Checkpoint checkpoint(m_shelf, "gradient");
    Matrix gradient;
    const int64_t done = checkpoint.restore(gradient);
    // Going back through a section takes about three times as long as going forward.
    Progress progress("Measuring what the model is sensitive to", 4.0 * count, done > 0 ? count + 3.0 * done : 0);
    if (done == 0) {
      save_inputs(progress);
    }
    for (int64_t index = count - 1 - done; index >= 0; --index) {
      const Matrix inputs = widened(m_shelf.get_matrix<Brief>(inputs_name(index)).all());
      if (index == count - 1) {
        gradient = back_from_head(inputs);
      } else {
        back_through(m_graph.sections[index], inputs, gradient);
      }
      checkpoint.reached(count - index, gradient);
      progress.advance(3);
    }

    Matrix energies(2, m_tokens);
    std::fill_n(energies.row(input_energy), m_tokens, 1.F);
    std::ranges::copy(row_energies(gradient.all()), energies.row(gradient_energy));
    m_shelf.put_matrix("embedding moments",
                       weighted_moments(gradient.all(), with_sum(tempered_weights(energies, input_energy), 1)));
    m_shelf.put("finished", {});
    m_shelf.remove("gradient");
    for (int64_t index = 0; index < count; ++index) {
      m_shelf.remove(inputs_name(index));
    }
  }

private:
  static std::string inputs_name(int64_t section) { return fmt::format("inputs {}", section); }

  template <typename M> auto window_of(M& stream, int64_t window) const {
    return m_windows[window].rows_of(stream.all());
  }

  // Each section starts from what was saved, so that a resumed run computes the same.
  void save_inputs(Progress& progress) const {
    if (!m_shelf.has(inputs_name(0))) {
      m_shelf.put_matrix(inputs_name(0), narrowed(embed(m_tensors.values(k_embedding_tensor), m_windows).all()));
    }
    for (int64_t index = 0; index + 1 < std::ssize(m_graph.sections); ++index, progress.advance()) {
      if (!m_shelf.has(inputs_name(index + 1))) {
        const Section& section = m_graph.sections[index];
        const auto weights = read_weights(section, m_tensors);
        BriefMatrix stream = m_shelf.get_matrix<Brief>(inputs_name(index));
        parallel_for(m_windows.size(), [&](int64_t window) {
          Pass pass(section, weights, m_windows[window], widened(window_of(stream, window)).all());
          narrow(pass.value(section.last()).all(), window_of(stream, window));
        });
        m_shelf.put_matrix(inputs_name(index + 1), stream);
      }
    }
  }

  Matrix back_from_head(const Matrix& inputs) const {
    const Section& section = m_graph.sections.back();
    const auto weights = read_weights(section, m_tensors);
    const std::vector logit_scales(weights.back().matrix.rows(), m_graph.logit_scale);
    const BriefMatrix head = narrowed(m_tensors.values(k_separate_head_tensor).all(), logit_scales.data());
    const int input_step = m_graph.exit_step(section);
    Matrix gradient(m_tokens, inputs.columns());
    Matrix head_inputs(m_tokens, head.columns());
    Matrix energies(2, m_tokens);
    Matrix variances = Matrix::zeros(std::ssize(m_windows), head.rows());
    parallel_for(m_windows.size(), [&](int64_t window) {
      Pass pass(section, weights, m_windows[window], window_of(inputs, window));
      std::ranges::copy(pass.value(input_step).values(), window_of(head_inputs, window).data);
      std::mt19937 random(window);
      const Window& text = m_windows[window];
      Matrix at_input(text.size(), head.columns());
      Matrix storage(k_logit_rows_at_once, head.rows());
      for (int64_t first = 0; first < text.size(); first += k_logit_rows_at_once) {
        const auto rows = pass.value(input_step).all().some_rows(first, k_logit_rows_at_once);
        const auto logits = storage.all().some_rows(0, rows.rows);
        multiply(narrowed(rows).all(), head.all().transposed(), logits);
        for (int64_t row = 0; row < rows.rows; ++row) {
          softmax({logits.row(row), static_cast<size_t>(head.rows())});
          energies.row(gradient_energy)[text.first_row + first + row] =
              draw_gradient(logits.row(row), head.rows(), random(), text.weights[first + row], variances.row(window));
        }
        multiply(narrowed(logits).all(), head.all(), at_input.all().some_rows(first, rows.rows));
      }
      std::ranges::copy(pass.backward(input_step, std::move(at_input), [](int, const Matrix&) {}).values(),
                        window_of(gradient, window).data);
    });
    std::ranges::copy(row_energies(head_inputs.all()), energies.row(input_energy));
    scale_columns(energies.all().some_rows(gradient_energy, 1),
                  std::vector(m_tokens, m_graph.logit_scale * m_graph.logit_scale));
    for (int64_t window = 1; window < variances.rows(); ++window) {
      add_scaled(variances.all().some_rows(0, 1), variances.all().some_rows(window, 1));
    }
    m_shelf.put_matrix("head rows", Matrix::copy_of(variances.all().some_rows(0, 1)));
    m_shelf.put_matrix("energies " + k_separate_head_tensor, energies);
    m_shelf.put_matrix("head moments", weighted_moments(head_inputs.all(), input_weights(energies)));
    return gradient;
  }

  void back_through(const Section& section, const Matrix& inputs, Matrix& gradient) const {
    const auto weights = read_weights(section, m_tensors);
    std::map<int, BriefMatrix> at_outputs; // by product
    std::map<int, Matrix> energies;        // by the products' input
    for (const auto& group : section.product_groups()) {
      energies[section.steps[group[0]].inputs[0]] = Matrix::zeros(2, m_tokens);
      for (const int product : group) {
        at_outputs[product] = BriefMatrix(m_tokens, weights[product].matrix.rows());
      }
    }
    parallel_for(m_windows.size(), [&](int64_t window) {
      Pass pass(section, weights, m_windows[window], window_of(inputs, window));
      const auto keep = [&](int product, const Matrix& at_output) {
        const int input = section.steps[product].inputs[0];
        const auto part = energies.at(input).all().some_columns(m_windows[window].first_row, at_output.rows());
        std::ranges::copy(row_energies(pass.value(input).all()), part.row(input_energy));
        std::ranges::transform(row_energies(at_output.all()), std::span(part.row(gradient_energy), part.columns),
                               part.row(gradient_energy), std::plus());
        narrow(at_output.all(), window_of(at_outputs.at(product), window));
      };
      std::ranges::copy(pass.backward(section.last(), Matrix::copy_of(window_of(gradient, window)), keep).values(),
                        window_of(gradient, window).data);
    });
    for (const auto& group : section.product_groups()) {
      const Matrix& energy = energies[section.steps[group[0]].inputs[0]];
      m_shelf.put_matrix("energies " + section.steps[group[0]].tensor, energy);
      const auto factors = square_roots(output_weights(energy));
      for (const int product : group) {
        m_shelf.put_matrix("moments " + section.steps[product].tensor,
                           grouped_moments(std::move(at_outputs[product]), factors));
      }
    }
  }

  // With these, the traces of a group's moments add up to 1.
  static std::vector<float> output_weights(const Matrix& energies) {
    std::vector<float> weights = tempered_weights(energies, input_energy);
    const double trace = std::inner_product(weights.begin(), weights.end(), energies.row(gradient_energy), 1e-30);
    const double wanted = sum(weights) / trace;
    return with_sum(std::move(weights), wanted);
  }

  BriefMatrix grouped_moments(BriefMatrix samples, const std::vector<float>& factors) const {
    parallel_for(m_windows.size(), [&](int64_t window) {
      narrow(widened(window_of(samples, window)).all(), window_of(samples, window),
             &factors[m_windows[window].first_row]);
    });
    const int64_t size = output_group_size(samples.columns());
    BriefMatrix moments = BriefMatrix::zeros(samples.columns(), size);
    for (int64_t first = 0; first < samples.columns(); first += size) {
      narrow(gram(samples.all().some_columns(first, size)).all(), moments.all().some_rows(first, size));
    }
    return moments;
  }

  const Graph& m_graph;
  const SourceTensors& m_tensors;
  const Windows& m_windows;
  Shelf& m_shelf;
  int64_t m_tokens;
};

} // namespace

Sensitivity::Sensitivity(const Graph& graph, const SourceTensors& tensors, const CalibrationText& text)
    : m_shelf({"sensitivities", assets::k_sensitivity_sources, text.key}) {
  if (!m_shelf.has("finished")) {
    Measurement(graph, tensors, text, m_shelf).run();
  }
  m_shelf.unlock();
}

std::vector<float> Sensitivity::token_weights(const std::string& first_product) const {
  return input_weights(m_shelf.get_matrix<float>("energies " + first_product));
}

Matrix Sensitivity::output_moments(const std::string& product) const {
  return product == k_separate_head_tensor ? Matrix() : widened(m_shelf.get_matrix<Brief>("moments " + product).all());
}

std::vector<float> Sensitivity::head_row_weights() const {
  const Matrix rows = m_shelf.get_matrix<float>("head rows");
  return with_sum({rows.values().begin(), rows.values().end()}, 1);
}

Matrix Sensitivity::head_moments() const {
  return m_shelf.get_matrix<float>("head moments");
}

Matrix Sensitivity::embedding_moments() const {
  return m_shelf.get_matrix<float>("embedding moments");
}

std::vector<float> square_roots(std::vector<float> token_weights) {
  std::ranges::transform(token_weights, token_weights.begin(), [](float weight) { return std::sqrt(weight); });
  return token_weights;
}

} // namespace armdyno
