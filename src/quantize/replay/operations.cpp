#include "quantize/replay/operations.hpp"

#include "linalg/products.hpp"
#include "linalg/simd.hpp"

#include <cmath>

namespace armdyno {
namespace {

constexpr int64_t k_queries_at_once = 64;

// Both gates are x * sigmoid(linear * x + cubic * x^3).
struct GateCurve {
  float linear;
  float cubic;
};

GateCurve gate_curve(const Step& step) {
  return step.operation == Operation::swiglu ? GateCurve{1, 0} : GateCurve{1.5957691F, 1.5957691F * 0.044715F};
}

ARMDYNO_VECTORIZED void normalize_all(const float* input, float* out, int64_t count, int64_t width, float epsilon) {
  for (int64_t first = 0; first < count; first += width) {
    const float factor = 1 / std::sqrt(dot(input + first, input + first, width) / width + epsilon);
#pragma omp simd
    for (int64_t index = first; index < first + width; ++index) {
      out[index] = input[index] * factor;
    }
  }
}

ARMDYNO_VECTORIZED void normalize_all_back(const float* input, float* gradient, int64_t count, int64_t width,
                                           float epsilon) {
  for (int64_t first = 0; first < count; first += width) {
    const float square = dot(input + first, input + first, width) / width + epsilon;
    const float along = dot(input + first, gradient + first, width) / width / square;
    const float factor = 1 / std::sqrt(square);
#pragma omp simd
    for (int64_t index = first; index < first + width; ++index) {
      gradient[index] = (gradient[index] - along * input[index]) * factor;
    }
  }
}

[[gnu::always_inline]] inline void rotate_pairs(float* head, const float* angles, int64_t pairs, int64_t step,
                                                int64_t distance, float direction) {
#pragma omp simd
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t index = pair * step;
    const float first = head[index];
    const float second = head[index + distance];
    const float sine = direction * angles[index + distance];
    head[index] = first * angles[index] - second * sine;
    head[index + distance] = first * sine + second * angles[index];
  }
}

ARMDYNO_VECTORIZED void rotate_heads(const Step& step, const Window& window, Slice<float> values, float direction) {
  const int64_t pairs = step.angles.columns() / 2;
  for (int64_t token = 0; token < values.rows; ++token) {
    const float* angles = step.angles.row(window.positions[token]);
    for (int64_t head = 0; head < values.columns; head += step.width) {
      if (step.reach == 1) {
        rotate_pairs(values.row(token) + head, angles, pairs, 2, 1, direction);
      } else {
        rotate_pairs(values.row(token) + head, angles, pairs, 1, step.reach, direction);
      }
    }
  }
}

ARMDYNO_VECTORIZED void gate_all(GateCurve curve, const float* gates, const float* values, float* out, int64_t count) {
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) {
    const float x = gates[index];
    out[index] = values[index] * x / (1 + fast_exp(-x * (curve.linear + curve.cubic * x * x)));
  }
}

ARMDYNO_VECTORIZED void gate_all_back(GateCurve curve, const float* gates, const float* values, float* gradient,
                                      float* at_gates, int64_t count) {
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) {
    const float x = gates[index];
    const float sigmoid = 1 / (1 + fast_exp(-x * (curve.linear + curve.cubic * x * x)));
    const float slope = sigmoid * (1 + x * (1 - sigmoid) * (curve.linear + 3 * curve.cubic * x * x));
    at_gates[index] = gradient[index] * values[index] * slope;
    gradient[index] *= x * sigmoid;
  }
}

ARMDYNO_VECTORIZED void softmax_all(float* values, int64_t count) {
  // Compilers vectorize the largest of integers, but not of floats. This maps between them, keeping their order.
  const auto flipped = [](int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); };
  int32_t most_bits = INT32_MIN;
#pragma omp simd reduction(max : most_bits)
  for (int64_t index = 0; index < count; ++index) {
    most_bits = std::max(most_bits, flipped(std::bit_cast<int32_t>(values[index])));
  }
  const auto most = std::bit_cast<float>(flipped(most_bits));
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t index = 0; index < count; ++index) {
    values[index] = fast_exp(values[index] - most);
    total += values[index];
  }
  const float factor = 1 / total;
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) {
    values[index] *= factor;
  }
}

ARMDYNO_VECTORIZED void softmax_all_back(const float* shares, float* gradient, int64_t count) {
  const float mean = dot(shares, gradient, count);
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) {
    gradient[index] = shares[index] * (gradient[index] - mean);
  }
}

// Some queries of one head, and every key up to the last of them.
struct AttentionTile {
  int64_t first;
  int64_t count;
  int64_t width;
  int64_t query_column;
  int64_t key_column;

  template <typename M> auto of_queries(M& matrix) const {
    return matrix.all().some_rows(first, count).some_columns(query_column, width);
  }
  template <typename M> auto of_keys(M& matrix) const {
    return matrix.all().some_rows(0, first + count).some_columns(key_column, width);
  }
};

void hide_unseen_keys(const Window& window, int64_t token, int64_t reach, std::span<float> scores) {
  const auto hide = [&](int64_t from, int64_t to) { std::fill(scores.begin() + from, scores.begin() + to, -INFINITY); };
  const int64_t own_start = window.starts[token];
  const int64_t shared = window.positions[own_start];
  const int64_t earliest_position = window.positions[token] + 1 - reach;
  hide(0, std::clamp<int64_t>(earliest_position, 0, shared));
  hide(shared, std::max(own_start, token + 1 - reach));
  hide(token + 1, std::ssize(scores));
}

// Calls body(tile, how each of its queries shares its attention among the keys).
template <typename Body>
void for_attention_tiles(const Step& step, const Window& window, const Matrix& queries, const Matrix& keys, Body body) {
  const int64_t heads_per_key = queries.columns() / keys.columns();
  for (int64_t head = 0; head < queries.columns() / step.width; ++head) {
    for (int64_t first = 0; first < queries.rows(); first += k_queries_at_once) {
      const AttentionTile tile{first, std::min(k_queries_at_once, queries.rows() - first), step.width,
                               head * step.width, head / heads_per_key * step.width};
      Matrix shares(tile.count, first + tile.count);
      multiply(tile.of_queries(queries), tile.of_keys(keys).transposed(), shares.all(), Into::replace, step.number);
      for (int64_t query = 0; query < tile.count; ++query) {
        const std::span scores(shares.row(query), shares.columns());
        hide_unseen_keys(window, first + query, step.reach, scores);
        softmax(scores);
      }
      body(tile, shares);
    }
  }
}

} // namespace

Matrix normalize(const Step& step, const Matrix& input) {
  Matrix out(input.rows(), input.columns());
  normalize_all(input.row(0), out.row(0), std::ssize(input.values()), step.width, step.number);
  return out;
}

Matrix normalize_back(const Step& step, const Matrix& input, Matrix gradient) {
  normalize_all_back(input.row(0), gradient.row(0), std::ssize(input.values()), step.width, step.number);
  return gradient;
}

Matrix rotate(const Step& step, const Window& window, const Matrix& input) {
  Matrix out = Matrix::copy_of(input.all());
  rotate_heads(step, window, out.all(), 1);
  return out;
}

Matrix rotate_back(const Step& step, const Window& window, const Matrix& gradient) {
  Matrix out = Matrix::copy_of(gradient.all());
  rotate_heads(step, window, out.all(), -1);
  return out;
}

Matrix gate(const Step& step, const Matrix& gates, const Matrix& values) {
  Matrix out(gates.rows(), gates.columns());
  gate_all(gate_curve(step), gates.row(0), values.row(0), out.row(0), std::ssize(gates.values()));
  return out;
}

std::vector<Matrix> gate_back(const Step& step, const Matrix& gates, const Matrix& values, Matrix gradient) {
  std::vector<Matrix> result;
  result.emplace_back(gates.rows(), gates.columns());
  gate_all_back(gate_curve(step), gates.row(0), values.row(0), gradient.row(0), result[0].row(0),
                std::ssize(gates.values()));
  result.push_back(std::move(gradient));
  return result;
}

Matrix attend(const Step& step, const Window& window, const Matrix& queries, const Matrix& keys, const Matrix& values) {
  Matrix out(queries.rows(), queries.columns());
  for_attention_tiles(step, window, queries, keys, [&](const AttentionTile& tile, const Matrix& shares) {
    multiply(shares.all(), tile.of_keys(values), tile.of_queries(out));
  });
  return out;
}

std::vector<Matrix> attend_back(const Step& step, const Window& window, const Matrix& queries, const Matrix& keys,
                                const Matrix& values, const Matrix& gradient) {
  std::vector<Matrix> result;
  for (const Matrix* input : {&queries, &keys, &values}) {
    result.push_back(Matrix::zeros(input->rows(), input->columns()));
  }
  for_attention_tiles(step, window, queries, keys, [&](const AttentionTile& tile, const Matrix& shares) {
    Matrix at_scores(shares.rows(), shares.columns());
    multiply(tile.of_queries(gradient), tile.of_keys(values).transposed(), at_scores.all());
    for (int64_t query = 0; query < shares.rows(); ++query) {
      softmax_all_back(shares.row(query), at_scores.row(query), shares.columns());
    }
    multiply(at_scores.all(), tile.of_keys(keys), tile.of_queries(result[0]), Into::replace, step.number);
    multiply(at_scores.all().transposed(), tile.of_queries(queries), tile.of_keys(result[1]), Into::add, step.number);
    multiply(shares.all().transposed(), tile.of_queries(gradient), tile.of_keys(result[2]), Into::add);
  });
  return result;
}

void softmax(std::span<float> values) {
  softmax_all(values.data(), std::ssize(values));
}

} // namespace armdyno
