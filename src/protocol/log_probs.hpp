#pragma once

// Compiled into the runner too, so this file and its source link nothing but llama.cpp.

#include <llama.h>

#include <functional>
#include <span>
#include <stdexcept>
#include <vector>

namespace armdyno {

enum class Output { none, logits };

// Tokens to evaluate together.
class TokenBatch {
public:
  void add(llama_token token, llama_pos position, llama_seq_id sequence, Output output);
  // Does nothing if empty. Throws std::runtime_error.
  void decode(llama_context* context);

private:
  struct Entry {
    llama_token token;
    llama_pos position;
    llama_seq_id sequence;
    Output output;
  };
  std::vector<Entry> m_entries;
};

// Evaluates one batch at the end of sequence 0, with logits for its last token. Throws std::runtime_error.
void decode_next(llama_context* context, std::span<const llama_token> tokens);

// The model's logits hold NaN or infinity, as when its activations overflow a kernel.
struct NotFinite : std::runtime_error {
  NotFinite() : std::runtime_error("its predictions are not finite") {}
};

// The first of the largest. Throws NotFinite; minus infinity, which rules a token out, is fine.
llama_token likeliest_token(std::span<const float> logits);

// Replaces each value with exp((value - largest) * scale), or with zero if that is below `floor`. Returns their sum.
double exponentiate(std::span<float> values, float largest, float scale = 1, float floor = 0);

// What to subtract from a logit to get its log-probability.
float log_sum_exp(std::span<const float> logits, float largest);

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

// Runs passages through a context that nothing else uses, computing only once what each shares with the last. The
// context must be long enough. Throws NotFinite or std::runtime_error.
class Predictor {
public:
  using Visit = std::function<void(std::span<float> logits)>;

  explicit Predictor(llama_context* context) : m_context(context) {}

  // Calls `visit` with the logits that predict each of tokens[first_scored] to the last, in order. Only a few
  // positions' logits exist at a time.
  void for_each_prediction(std::span<const llama_token> tokens, int first_scored, const Visit& visit);
  ScoreAnswer score(const ScoreQuery& query);

private:
  int keep_prefix(std::span<const llama_token> tokens);

  llama_context* m_context;
  std::vector<llama_token> m_held;
};

} // namespace armdyno
