#include "protocol/log_probs.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "linalg/simd.hpp"

#include <llama-cpp.h>

namespace armdyno {
namespace {

constexpr size_t k_max_logit_bytes = 64U << 20U;

// Adds in blocks, since one float sum would lose the long tail of small terms. GCC vectorizes only a `term` that is
// copied.
template <typename Term> double sum_of(size_t count, Term term) {
  constexpr size_t block = 256;
  double total = 0;
  for (size_t start = 0; start < count; start += block) {
    const size_t end = std::min(count, start + block);
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t index = start; index < end; ++index) {
      sum += term(index);
    }
    total += sum;
  }
  return total;
}

// Makes a float's bits sort as an integer's do, and back. Compilers vectorize only the integers' maximum.
int32_t in_integer_order(int32_t bits) {
  return bits ^ ((bits >> 31) & INT32_MAX);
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
  m_entries.push_back({token, position, sequence, output});
}

void TokenBatch::decode(llama_context* context) {
  if (m_entries.empty()) {
    return;
  }
  const llama_batch_ext_ptr batch(llama_batch_ext_init(context));
  for (const auto& [token, position, sequence, output] : m_entries) {
    const int index = llama_batch_ext_add_token(batch.get(), sequence, token);
    if (index < 0) {
      throw std::runtime_error("llama.cpp refused a token of the batch, with code " + std::to_string(index));
    }
    llama_batch_ext_set_pos(batch.get(), index, &position);
    llama_batch_ext_set_output_logits(batch.get(), index, output == Output::logits);
  }
  if (const int status = llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch.get()); status != 0) {
    throw std::runtime_error("llama.cpp could not run the model: llama_process returned " + std::to_string(status));
  }
}

void decode_next(llama_context* context, std::span<const llama_token> tokens) {
  llama_pos position = llama_memory_seq_pos_max(llama_get_memory(context), 0);
  TokenBatch batch;
  for (size_t index = 0; index < tokens.size(); ++index) {
    batch.add(tokens[index], ++position, 0, index + 1 == tokens.size() ? Output::logits : Output::none);
  }
  batch.decode(context);
}

llama_token likeliest_token(std::span<const float> logits) {
  int32_t highest = INT32_MIN;
  int broken = 0;
  for (const float logit : logits) {
    highest = std::max(highest, in_integer_order(std::bit_cast<int32_t>(logit)));
    broken += std::isnan(logit) ? 1 : 0;
  }
  const auto largest = std::bit_cast<float>(in_integer_order(highest));
  if (broken > 0 || !std::isfinite(largest)) {
    throw NotFinite();
  }
  return static_cast<llama_token>(std::ranges::find(logits, largest) - logits.begin());
}

double exponentiate(std::span<float> values, float largest, float scale, float floor) {
  const float least = std::max(floor, 2 * fast_exp(-INFINITY));
  return sum_of(values.size(), [=](size_t index) {
    const float odds = fast_exp((values[index] - largest) * scale);
    return values[index] = odds < least ? 0 : odds;
  });
}

float log_sum_exp(std::span<const float> logits, float largest) {
  const double sum = sum_of(logits.size(), [=](size_t index) { return fast_exp(logits[index] - largest); });
  return static_cast<float>(largest + std::log(sum));
}

// Recurrent layers cannot rewind, and a sliding window may have dropped what the prefix's end attends to.
int Predictor::keep_prefix(std::span<const llama_token> tokens) {
  const auto shared = static_cast<int>(std::ranges::mismatch(m_held, tokens).in1 - m_held.begin());
  m_held.clear();
  llama_memory_t memory = llama_get_memory(m_context);
  if (shared > 0 && llama_memory_seq_pos_min(memory, 0) == 0 && llama_memory_seq_rm(memory, 0, shared, -1)) {
    return shared;
  }
  llama_memory_clear(memory, false);
  return 0;
}

void Predictor::for_each_prediction(std::span<const llama_token> tokens, int first_scored, const Visit& visit) {
  const auto inputs = static_cast<int>(tokens.size()) - 1;
  if (first_scored < 1 || first_scored > inputs || inputs > static_cast<int>(llama_n_ctx_seq(m_context))) {
    throw std::runtime_error("the tokens to score are too few, or too many for the context");
  }
  const int vocabulary = vocabulary_size(m_context);
  check_tokens(tokens, vocabulary);
  const auto max_outputs = static_cast<int>(std::max<size_t>(1, k_max_logit_bytes / sizeof(float) / vocabulary));

  for (int start = keep_prefix(tokens.first(first_scored - 1)); start < inputs;) {
    const int first_output = std::max(start, first_scored - 1);
    const int end = std::min({inputs, start + static_cast<int>(llama_n_batch(m_context)), first_output + max_outputs});
    TokenBatch batch;
    for (int position = start; position < end; ++position) {
      batch.add(tokens[position], position, 0, position >= first_output ? Output::logits : Output::none);
    }
    batch.decode(m_context);
    for (int position = first_output; position < end; ++position) {
      visit({llama_get_logits_ith(m_context, position - start), static_cast<size_t>(vocabulary)});
    }
    start = end;
  }
  m_held.assign(tokens.begin(), tokens.end() - 1);
}

ScoreAnswer Predictor::score(const ScoreQuery& query) {
  const auto positions = std::ssize(query.tokens) - query.first_scored;
  if (positions < 1 || std::ssize(query.probes) % positions != 0) {
    throw std::runtime_error("the probes do not match the tokens to score");
  }
  check_tokens(query.probes, vocabulary_size(m_context));

  const size_t width = query.probes.size() / positions;
  ScoreAnswer answer;
  answer.log_probs.reserve(query.probes.size());
  for_each_prediction(query.tokens, query.first_scored, [&](std::span<float> logits) {
    const llama_token best = likeliest_token(logits);
    const float normalizer = log_sum_exp(logits, logits[best]);
    for (const llama_token probe : std::span(query.probes).subspan(answer.best.size() * width, width)) {
      answer.log_probs.push_back(std::max(logits[probe] - normalizer, k_least_log_prob));
    }
    answer.best.push_back(best);
  });
  return answer;
}

} // namespace armdyno
