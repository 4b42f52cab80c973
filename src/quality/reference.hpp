#pragma once

#include "quality/quality.hpp"
#include "quality/sampling.hpp"

namespace armdyno {

// At each position: the token that came next, the 64 likeliest, and a systematic sample of the rest.
constexpr size_t k_probes_per_position = 128;

// A passage with as much of the original model's predictions as KL needs.
struct ReferencePassage {
  std::string text; // its key in Quality::kl_by_text
  ScoreQuery query;
  std::vector<float> log_probs; // of each probe
  std::vector<float> weights;   // the probability that each probe stands for
  std::vector<int> may_stop;    // the positions, from 0, at which a stop token has a real chance

  size_t positions() const { return query.probes.size() / k_probes_per_position; }
  llama_token likeliest(size_t position) const { return query.probes[position * k_probes_per_position + 1]; }
  // An unbiased estimate of the KL at a position, and never negative. `answer` answers `query`.
  double kl(const ScoreAnswer& answer, size_t position) const;
};

struct Reference {
  std::string key; // changes whenever the passages would
  std::vector<ReferencePassage> passages;
};

// Changes whenever the built-in text does.
std::string held_out_text_key();

// For queries of up to k_score_context tokens.
llama_context_params scoring_context_params();

// Records what the context's model predicts for tokens[first_scored] onwards.
ReferencePassage record_passage(llama_context* context, std::string text, Tokens tokens, int first_scored);

} // namespace armdyno
