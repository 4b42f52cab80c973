#pragma once

// Compiled into the runner too, so this file and its source use nothing but llama.cpp and the standard library.

#include <llama.h>

#include <vector>

namespace armdyno {

// Asks what a model predicts after each of tokens[first_scored - 1] to tokens[size - 2].
struct ScoreQuery {
  std::vector<llama_token> tokens;
  int first_scored = 1;
  std::vector<llama_token> probes; // the same number for each scored position, one position after another
};

struct ScoreAnswer {
  std::vector<float> log_probs;  // of each probe
  std::vector<llama_token> best; // the likeliest token at each scored position
};

// Clears the context's memory first. The context must hold the query's tokens. Throws std::runtime_error.
ScoreAnswer score_tokens(llama_context* context, const ScoreQuery& query);

} // namespace armdyno
