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
// those that judge, whole. Throws InputError if one is too long for the model, or the model's predictions are not
// finite.
std::shared_ptr<const Reference> held_out_reference(const SourceModel& model, const std::vector<Request>& user_prompts);

constexpr int k_shallow_tokens = 512;
// Shallow leaves out the passages that are longer than that.
enum class Depth { shallow, deep };

struct ScoreOptions {
  double share = 1; // of every kind of text, except that the long passage is scored whole or not at all
  Depth depth = Depth::deep;
  std::string name;          // of the file, for progress
  double until_clear_of = 0; // a budget; if set, scoring ends once the file is clearly over it, or far inside
};

// What a device should score if it has time for only a share. Depth is slow, but nothing else tests a KV type.
ScoreOptions device_share(double share, ggml_type kv_type, std::string name);
// The KL of the whole text on a device, from the same share of it `here`, with an F16 cache, and `there`. A share
// shows what the device adds far more precisely than it shows the whole.
double kl_on_device(const Quality& whole, const Quality& here, const Quality& there);

// The context that a Scorer needs, in tokens.
int scoring_context(const Reference& reference, Depth depth = Depth::deep);
using Scorer = std::function<ScoreAnswer(const ScoreQuery&)>;

// Scores through any engine, such as a phone's. Throws NotFinite.
Quality score_with(const Reference& reference, const Scorer& scorer, const ScoreOptions& options = {});
// The original model's score, which the reference holds already.
Quality original_quality(const Reference& reference);
// Scores with this machine's kernels. Cached by the file's content. Throws NotFinite.
Quality score_file(const Reference& reference, const std::filesystem::path& gguf, ScoreOptions options = {},
                   ggml_type kv_type = GGML_TYPE_F16);

// A few greedy answers from both models. Cached.
std::vector<Answer> compare_answers(const SourceModel& model, const std::filesystem::path& gguf);

} // namespace armdyno
