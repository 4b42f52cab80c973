#pragma once

// Compiled into the runner too, so this file and its source use nothing but llama.cpp and the standard library.

#include <llama.h>

#include <functional>
#include <span>
#include <vector>

namespace armdyno {

enum class Output { none, logits };

// A llama_batch that owns its arrays.
class TokenBatch {
public:
  void add(llama_token token, llama_pos position, llama_seq_id sequence, Output output);
  // Does nothing if empty. Throws std::runtime_error.
  void decode(llama_context* context);

private:
  std::vector<llama_token> m_tokens;
  std::vector<llama_pos> m_positions;
  std::vector<llama_seq_id> m_sequences;
  std::vector<int8_t> m_outputs;
};

// The first of the largest.
llama_token likeliest_token(std::span<const float> logits);

// Replaces each value with exp((value - largest) * scale), or with zero if that is below `floor`. Returns their sum.
double exponentiate(std::span<float> values, float largest, float scale = 1, float floor = 0);

// What to subtract from a logit to get its log-probability.
float log_sum_exp(std::span<const float> logits, float largest);

// Clears the context's memory, and calls `visit` with the logits that predict each of tokens[first_scored] to the
// last, in order. Only a few positions' logits exist at a time. Throws std::runtime_error.
void for_each_prediction(llama_context* context, std::span<const llama_token> tokens, int first_scored,
                         const std::function<void(std::span<float> logits)>& visit);

// Asks what a model predicts after each of tokens[first_scored - 1] to tokens[size - 2].
struct ScoreQuery {
  std::vector<llama_token> tokens;
  int first_scored = 1;
  std::vector<llama_token> probes; // the same number for each scored position, one position after another
};

constexpr float k_least_log_prob = -80;

struct ScoreAnswer {
  std::vector<float> log_probs;  // of each probe; finite, and at least k_least_log_prob
  std::vector<llama_token> best; // the likeliest token at each scored position
};

// Clears the context's memory first. The context must hold the query's tokens. Throws std::runtime_error.
ScoreAnswer score_tokens(llama_context* context, const ScoreQuery& query);

} // namespace armdyno
