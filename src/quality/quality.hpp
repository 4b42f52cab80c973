#pragma once

#include "model/source/source.hpp"
#include "protocol/log_probs.hpp"
#include "results/quality.hpp"
#include "workload/prompts.hpp"

#include <functional>
#include <map>
#include <memory>

namespace armdyno {

// Held-out text with the original model's predictions on it.
struct Reference;

// Made once for each model and set of prompts, then read from the cache. Takes all the user's prompts, and scores
// its part of split_prompts().
std::shared_ptr<const Reference> held_out_reference(const SourceModel& model, const std::vector<Request>& user_prompts);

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
