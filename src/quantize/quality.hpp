#pragma once

#include "model/source.hpp"
#include "quantize/log_probs.hpp"
#include "quantize/prompts.hpp"
#include "util/json_fwd.hpp"

#include <functional>
#include <map>
#include <memory>

namespace armdyno {

// How far a file's predictions are from the original model's, on held-out text.
struct Quality {
  double kl = 0; // what the budget applies to: the mean KL on prose, chat or the user's prompts, whichever is worst
  double kl_error = 0; // its standard error
  double kl_p99 = 0;
  std::map<std::string, double> kl_by_text; // chat, prose, code, languages, stop, and user with --prompts
  std::map<std::string, double> kl_error_by_text;
  double top_token_agreement = 0; // 0 to 1
  double perplexity = 0;
  double original_perplexity = 0;
  int tokens = 0;
};
ARMDYNO_DECLARE_JSON(Quality);

// Whether this key of kl_by_text counts towards `kl`.
bool is_budgeted_text(std::string_view text);

struct Answer {
  std::string prompt;
  std::string original;
  std::string quantized;
};
ARMDYNO_DECLARE_JSON(Answer);

// Held-out text with the original model's predictions on it.
struct Reference;

// Made once for each model and set of prompts, then read from the cache. Takes all the user's prompts, and scores
// its part of split_prompts().
std::shared_ptr<const Reference> held_out_reference(const SourceModel& model, const std::vector<Prompt>& user_prompts);

// The longest query that scoring makes, in tokens.
constexpr int k_score_context = 512;
using Scorer = std::function<ScoreAnswer(const ScoreQuery&)>;

// Scores through any engine, such as a phone's. With `share` below 1, that part of every kind of text.
Quality score_with(const Reference& reference, const Scorer& scorer, double share = 1);
// The original model's score, which the reference holds already.
Quality original_quality(const Reference& reference);
// Scores with this machine's kernels. Cached by the file's content.
Quality score_file(const Reference& reference, const std::filesystem::path& gguf, double share = 1);

// A few greedy answers from both models. Cached.
std::vector<Answer> compare_answers(const SourceModel& model, const std::filesystem::path& gguf);

} // namespace armdyno
