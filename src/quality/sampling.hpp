#pragma once

#include "model/llama_model.hpp"
#include "workload/render.hpp"

#include <climits>
#include <cstdint>
#include <span>
#include <string_view>

namespace armdyno {

struct Passage {
  Tokens tokens;           // the start, then what was generated, with the stop token if one came
  int first_generated = 0; // an index into `tokens`
  bool stopped = false;    // the last token is a stop token
};

struct SamplingOptions {
  uint32_t seed = 1;
  float temperature = 1;  // 0 is greedy
  float min_p = 0;        // leaves out tokens less likely than this share of the likeliest
  int min_new_tokens = 0; // no stop token comes before this many
  int max_new_tokens = 128;
  int max_tokens = INT_MAX; // of a whole passage, which the model's trained length limits too
  std::string label = "Sampling text";
};

// Continues every start by at least a token, many in each batch, and shows progress. What long starts share is
// computed once. On one machine the same arguments give the same passages. Starts may not be empty. One that fills
// the model's trained length loses its middle, so refuse such a request of the user's first. Throws NotFinite.
std::vector<Passage> sample_passages(llama_model& model, const std::vector<Tokens>& starts,
                                     const SamplingOptions& options);

} // namespace armdyno
