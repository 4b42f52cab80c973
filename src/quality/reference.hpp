#pragma once

#include "quality/quality.hpp"
#include "quality/sampling.hpp"

namespace armdyno {

namespace assets {
extern const std::string_view k_quality_sources;
}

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
  std::string key; // of the model, the code, the requests, and the passages as this machine recorded them
  std::vector<ReferencePassage> passages;
};

llama_context_params scoring_context_params(int tokens = k_shallow_tokens, ggml_type kv_type = GGML_TYPE_F16);

// Records what the model predicts for tokens[first_scored] onwards. Throws NotFinite.
ReferencePassage record_passage(Predictor& predictor, const llama_model& model, std::string text, Tokens tokens,
                                int first_scored);

} // namespace armdyno
