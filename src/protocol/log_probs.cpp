#include "protocol/log_probs.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>

namespace armdyno {
namespace {

constexpr size_t k_max_logit_bytes = 64U << 20U;

// SSE2 or NEON, which every build has. Compilers do not vectorize std::exp or a float sum on their own.
constexpr size_t k_lanes = 4;
using Floats = float __attribute__((vector_size(k_lanes * sizeof(float))));
using Ints = int32_t __attribute__((vector_size(k_lanes * sizeof(float))));

// Lanes past the end hold -infinity.
Floats load(std::span<const float> values, size_t index) {
  Floats lanes = Floats{} - INFINITY;
  if (index + k_lanes <= values.size()) {
    std::memcpy(&lanes, &values[index], sizeof lanes);
  } else {
    std::memcpy(&lanes, &values[index], (values.size() - index) * sizeof(float));
  }
  return lanes;
}

// exp(x) for x <= 0, as 2^n times Taylor's series of the remainder: within 3e-6, and zero below exp(-80).
Floats exponential(Floats x) {
  constexpr float round_to_integer = 0x1.8p23F;
  const Floats shifted = x * 1.44269504F + round_to_integer;
  const Floats r = x - (shifted - round_to_integer) * 0.693147181F;
  const Floats series = 1 + r * (1 + r * (1.0F / 2 + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120)))));
  const auto power = (Floats)((((Ints)shifted + 127) & 0xFF) << 23);
  return x < -80 ? Floats{} : series * power;
}

// Adds in blocks, since one float sum would lose the long tail of small terms.
template <typename Term> double sum_of(size_t count, const Term& term) {
  constexpr size_t block = 256;
  double total = 0;
  for (size_t start = 0; start < count; start += block) {
    Floats sum{};
    for (size_t index = start; index < std::min(count, start + block); index += k_lanes) {
      sum += term(index);
    }
    total += (static_cast<double>(sum[0]) + sum[1]) + (static_cast<double>(sum[2]) + sum[3]);
  }
  return total;
}

void check_tokens(std::span<const llama_token> tokens, int vocabulary) {
  if (std::ranges::any_of(tokens, [&](llama_token token) { return token < 0 || token >= vocabulary; })) {
    throw std::runtime_error("a token to score is not in the model's vocabulary");
  }
}

int vocabulary_size(const llama_context* context) {
  return llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
}

} // namespace

void TokenBatch::add(llama_token token, llama_pos position, llama_seq_id sequence, Output output) {
  m_tokens.push_back(token);
  m_positions.push_back(position);
  m_sequences.push_back(sequence);
  m_outputs.push_back(output == Output::logits ? 1 : 0);
}

void TokenBatch::decode(llama_context* context) {
  if (m_tokens.empty()) {
    return;
  }
  std::vector<int32_t> one_each(m_tokens.size(), 1);
  std::vector<llama_seq_id*> sequences;
  sequences.reserve(m_sequences.size());
  for (auto& sequence : m_sequences) {
    sequences.push_back(&sequence);
  }
  const int status = llama_decode(context, {.n_tokens = static_cast<int32_t>(m_tokens.size()),
                                            .token = m_tokens.data(),
                                            .pos = m_positions.data(),
                                            .n_seq_id = one_each.data(),
                                            .seq_id = sequences.data(),
                                            .logits = m_outputs.data()});
  if (status != 0) {
    throw std::runtime_error("llama.cpp could not run the model: llama_decode returned " + std::to_string(status));
  }
}

llama_token likeliest_token(std::span<const float> logits) {
  Floats largest = Floats{} - INFINITY;
  for (size_t index = 0; index < logits.size(); index += k_lanes) {
    const Floats lanes = load(logits, index);
    largest = lanes > largest ? lanes : largest;
  }
  const auto found = std::ranges::find(logits, std::max({largest[0], largest[1], largest[2], largest[3]}));
  return found == logits.end() ? 0 : static_cast<llama_token>(found - logits.begin());
}

double exponentiate(std::span<float> values, float largest, float scale, float floor) {
  return sum_of(values.size(), [&](size_t index) {
    Floats lanes = exponential((load(values, index) - largest) * scale);
    lanes = lanes < floor ? Floats{} : lanes;
    if (index + k_lanes <= values.size()) {
      std::memcpy(&values[index], &lanes, sizeof lanes);
    } else {
      std::memcpy(&values[index], &lanes, (values.size() - index) * sizeof(float));
    }
    return lanes;
  });
}

float log_sum_exp(std::span<const float> logits, float largest) {
  const double sum = sum_of(logits.size(), [&](size_t index) { return exponential(load(logits, index) - largest); });
  return static_cast<float>(largest + std::log(sum));
}

void for_each_prediction(llama_context* context, std::span<const llama_token> tokens, int first_scored,
                         const std::function<void(std::span<float> logits)>& visit) {
  const auto inputs = static_cast<int>(tokens.size()) - 1;
  if (first_scored < 1 || first_scored > inputs || inputs > static_cast<int>(llama_n_ctx_seq(context))) {
    throw std::runtime_error("the tokens to score are too few, or too many for the context");
  }
  const int vocabulary = vocabulary_size(context);
  check_tokens(tokens, vocabulary);
  const auto max_outputs = static_cast<int>(std::max<size_t>(1, k_max_logit_bytes / sizeof(float) / vocabulary));

  llama_memory_clear(llama_get_memory(context), false);
  for (int start = 0; start < inputs;) {
    const int first_output = std::max(start, first_scored - 1);
    const int end = std::min({inputs, start + static_cast<int>(llama_n_batch(context)), first_output + max_outputs});
    TokenBatch batch;
    for (int position = start; position < end; ++position) {
      batch.add(tokens[position], position, 0, position >= first_output ? Output::logits : Output::none);
    }
    batch.decode(context);
    for (int position = first_output; position < end; ++position) {
      visit({llama_get_logits_ith(context, position - start), static_cast<size_t>(vocabulary)});
    }
    start = end;
  }
}

ScoreAnswer score_tokens(llama_context* context, const ScoreQuery& query) {
  const auto positions = std::ssize(query.tokens) - query.first_scored;
  if (positions < 1 || std::ssize(query.probes) % positions != 0) {
    throw std::runtime_error("the probes do not match the tokens to score");
  }
  check_tokens(query.probes, vocabulary_size(context));

  const size_t width = query.probes.size() / positions;
  ScoreAnswer answer;
  answer.log_probs.reserve(query.probes.size());
  for_each_prediction(context, query.tokens, query.first_scored, [&](std::span<float> logits) {
    const llama_token best = likeliest_token(logits);
    const float normalizer = log_sum_exp(logits, logits[best]);
    for (const llama_token probe : std::span(query.probes).subspan(answer.best.size() * width, width)) {
      // A damaged model's NaN becomes the least likely value, so that answers can travel as JSON.
      answer.log_probs.push_back(std::fmax(logits[probe] - normalizer, k_least_log_prob));
    }
    answer.best.push_back(best);
  });
  return answer;
}

} // namespace armdyno
