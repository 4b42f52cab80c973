#include "quantize/replay/pass.hpp"

#include "linalg/products.hpp"
#include "quantize/replay/operations.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <cmath>
#include <numeric>

namespace armdyno {
namespace {

// Our products round their operands to eight bits, which moves the last layer by under a hundredth.
constexpr double k_most_replay_error = 0.1;

Matrix times(const Matrix& left, Slice<const Brief> right) {
  Matrix out(left.rows(), right.columns);
  multiply(narrowed(left.all()).all(), right, out.all());
  return out;
}

Matrix scaled(Matrix values, std::span<const float> factors) {
  scale_columns(values.all(), factors);
  return values;
}

Matrix plus_repeated(Matrix values, const Matrix& vector) {
  const auto count = std::ssize(vector.values());
  const int64_t repeats = std::ssize(values.values()) / count;
  add_scaled({values.row(0), repeats, count, count}, {vector.row(0), repeats, count, 0});
  return values;
}

bool covers(const Graph& graph, Recipe recipe) {
  recipe.erase(k_embedding_tensor);
  for (const Section& section : graph.sections) {
    for (const Step& step : section.steps) {
      recipe.erase(step.operation == Operation::product ? step.tensor : "");
    }
  }
  return recipe.empty();
}

template <typename... Matrices> std::vector<Matrix> list_of(Matrices... matrices) {
  std::vector<Matrix> list;
  (list.push_back(std::move(matrices)), ...);
  return list;
}

} // namespace

std::vector<StepWeights> read_weights(const Section& section, const SourceTensors& tensors) {
  std::vector<StepWeights> weights(section.steps.size());
  for (size_t index = 0; index < weights.size(); ++index) {
    const Step& step = section.steps[index];
    if (step.operation == Operation::product) {
      weights[index].matrix = narrowed(tensors.values(step.tensor).all());
    } else if (!step.tensor.empty()) {
      weights[index].vector = tensors.values(step.tensor);
    }
  }
  return weights;
}

Pass::Pass(const Section& section, const std::vector<StepWeights>& weights, const Window& window,
           Slice<const float> input)
    : m_section(section), m_weights(weights), m_window(window), m_values(section.steps.size()) {
  m_values[0] = Matrix::copy_of(input);
}

const Matrix& Pass::value(int step) {
  if (m_values[step].empty()) {
    m_values[step] = compute(step);
  }
  return m_values[step];
}

void Pass::keep_only(int step) {
  for (int other = 1; other <= m_section.last(); ++other) {
    if (other != step) {
      m_values[other] = {};
    }
  }
}

Matrix Pass::compute(int index) {
  const Step& step = m_section.steps[index];
  const auto input = [&](int which) -> const Matrix& { return value(step.inputs[which]); };
  const auto copy = [&] { return Matrix::copy_of(input(0).all()); };
  switch (step.operation) {
  case Operation::product:
    return times(input(0), m_weights[index].matrix.all().transposed());
  case Operation::gain:
    return scaled(copy(), m_weights[index].vector.values());
  case Operation::bias:
    return plus_repeated(copy(), m_weights[index].vector);
  case Operation::add:
    return plus_repeated(copy(), input(1));
  case Operation::scale:
    return scaled(copy(), std::vector(input(0).columns(), step.number));
  case Operation::normalize:
    return normalize(step, input(0));
  case Operation::rotate:
    return rotate(step, m_window, input(0));
  case Operation::attend:
    return attend(step, m_window, input(0), input(1), input(2));
  default:
    return gate(step, input(0), input(1));
  }
}

std::vector<Matrix> Pass::input_gradients(int index, Matrix gradient) {
  const Step& step = m_section.steps[index];
  const auto input = [&](int which) -> const Matrix& { return value(step.inputs[which]); };
  const int64_t width = gradient.columns();
  switch (step.operation) {
  case Operation::product:
    return list_of(times(gradient, m_weights[index].matrix.all()));
  case Operation::gain:
    return list_of(scaled(std::move(gradient), m_weights[index].vector.values()));
  case Operation::bias:
    return list_of(std::move(gradient));
  case Operation::add:
    return list_of(Matrix::copy_of(gradient.all()), Matrix::copy_of(gradient.all()));
  case Operation::scale:
    return list_of(scaled(std::move(gradient), std::vector(width, step.number)));
  case Operation::normalize:
    return list_of(normalize_back(step, input(0), std::move(gradient)));
  case Operation::rotate:
    return list_of(rotate_back(step, m_window, gradient));
  case Operation::attend:
    return attend_back(step, m_window, input(0), input(1), input(2), gradient);
  default:
    return gate_back(step, input(0), input(1), std::move(gradient));
  }
}

Matrix Pass::backward(int step, Matrix gradient, const std::function<void(int, const Matrix&)>& at_product) {
  std::vector<Matrix> gradients(step + 1);
  gradients[step] = std::move(gradient);
  for (int index = step; index > 0; --index) {
    if (gradients[index].empty()) {
      continue;
    }
    if (m_section.steps[index].operation == Operation::product) {
      at_product(index, gradients[index]);
    }
    std::vector<Matrix> parts = input_gradients(index, std::move(gradients[index]));
    for (size_t which = 0; which < parts.size(); ++which) {
      Matrix& total = gradients[m_section.steps[index].inputs[which]];
      total = total.empty() ? std::move(parts[which]) : plus_repeated(std::move(total), parts[which]);
    }
  }
  return std::move(gradients[0]);
}

Matrix embed(const Matrix& embedding, std::span<const Window> windows) {
  Tokens tokens;
  for (const Window& window : windows) {
    tokens.append_range(window.tokens);
  }
  return gathered(embedding.all(), tokens, {});
}

double replay_error(const Graph& graph, const SourceTensors& tensors, const Tokens& text) {
  Window window;
  window.add(text);
  Matrix stream = embed(tensors.values(k_embedding_tensor), {&window, 1});
  for (const Section& section : graph.sections) {
    const auto weights = read_weights(section, tensors);
    stream = Matrix::copy_of(Pass(section, weights, window, stream.all()).value(graph.exit_step(section)).all());
  }
  const Matrix& expected = graph.head_inputs;
  const auto differences = stream.all().some_rows(stream.rows() - expected.rows(), expected.rows());
  add_scaled(differences, expected.all(), -1);
  const auto energy = [](Slice<const float> rows) {
    const auto energies = row_energies(rows);
    return std::reduce(energies.begin(), energies.end(), 0.0);
  };
  return std::sqrt(energy(differences) / energy(expected.all()));
}

std::optional<Graph> checked_graph(const fs::path& gguf, const SourceTensors& tensors, const Windows& windows,
                                   const Recipe& recipe) {
  Progress progress("Recording the model's graph", 3);
  const Tokens text = longest_text(windows);
  auto graph = record_graph(*load_plain_model(gguf), tensors, text);
  progress.advance(2);
  const bool usable = graph && covers(*graph, recipe) && replay_error(*graph, tensors, text) < k_most_replay_error;
  return usable ? std::move(graph) : std::nullopt;
}

} // namespace armdyno
