#include "quality/reference.hpp"

#include "cache/result_cache.hpp"
#include "quality/held_out_text.hpp"
#include "util/error.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace armdyno {

ARMDYNO_DEFINE_JSON(ScoreQuery, tokens, first_scored, probes)
ARMDYNO_DEFINE_JSON(ReferencePassage, text, query, log_probs, weights, may_stop)

namespace {

constexpr int k_reference_version = 1;
constexpr size_t k_top_probes = 64;
constexpr size_t k_tail_probes = k_probes_per_position - k_top_probes - 1;
constexpr double k_real_chance_of_stopping = 0.01;
constexpr int k_lead_in_tokens = 8; // the start of a text is unscored, as no model can predict it

// The likeliest first. A small vocabulary gives fewer.
Tokens top_tokens(std::span<const float> logits) {
  Tokens tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const size_t count = std::min(k_top_probes, tokens.size());
  std::partial_sort(tokens.begin(), tokens.begin() + static_cast<ptrdiff_t>(count), tokens.end(),
                    [&](auto a, auto b) { return logits[a] > logits[b] || (logits[a] == logits[b] && a < b); });
  tokens.resize(count);
  return tokens;
}

// `offset`, from 0 to 1, places the evenly spaced samples on the tail's cumulative probability.
void record_position(ReferencePassage& passage, const llama_vocab* vocab, std::span<const float> logits,
                     double offset) {
  const size_t position = passage.positions();
  const float largest = logits[likeliest_token(logits)];
  std::vector<float> odds(logits.begin(), logits.end());
  const double total = exponentiate(odds, largest);
  if (!std::isfinite(total) || total < 1) {
    throw InputError("the unquantized model predicts numbers that are not finite",
                     "Check its weights. If they overflow F16, give a BF16 or F32 GGUF.");
  }
  const auto normalizer = static_cast<float>(largest + std::log(total));
  const auto add = [&](llama_token token, double weight) {
    passage.query.probes.push_back(token);
    passage.log_probs.push_back(std::fmax(logits[token] - normalizer, k_least_log_prob));
    passage.weights.push_back(static_cast<float>(weight / total));
  };

  add(passage.query.tokens[passage.query.first_scored + position], 0);
  double stop_odds = 0;
  for (const llama_token token : top_tokens(logits)) {
    add(token, odds[token]);
    stop_odds += llama_vocab_is_eog(vocab, token) ? odds[token] : 0;
    odds[token] = 0;
  }
  if (stop_odds >= k_real_chance_of_stopping * total) {
    passage.may_stop.push_back(static_cast<int>(position));
  }

  const double step = std::accumulate(odds.begin(), odds.end(), 0.0) / k_tail_probes;
  double passed = 0;
  size_t taken = 0;
  for (size_t token = 0; token < odds.size(); ++token) {
    passed += odds[token];
    for (; taken < k_tail_probes && passed > (static_cast<double>(taken) + offset) * step; ++taken) {
      add(static_cast<llama_token>(token), step);
    }
  }
  while (passage.positions() == position) {
    add(0, 0);
  }
}

Tokens opening_tokens(const llama_model& model, std::string_view text, int max_tokens) {
  Tokens tokens = text_tokens(model, text);
  tokens.resize(std::max(2, std::min({static_cast<int>(tokens.size()), max_tokens, llama_model_n_ctx_train(&model)})));
  return tokens;
}

struct ChosenText {
  std::string text;
  Tokens tokens;
  int first_scored;
};

std::vector<ChosenText> choose_texts(llama_model& model, const std::vector<Request>& user_prompts) {
  std::vector<ChosenText> chosen;
  const auto add_written = [&](const char* name, held_out::Texts texts, int max_tokens) {
    for (const std::string_view text : texts) {
      Tokens tokens = opening_tokens(model, text, max_tokens);
      const int lead_in = std::clamp(static_cast<int>(tokens.size()) / 2, 1, k_lead_in_tokens);
      chosen.push_back({name, std::move(tokens), lead_in});
    }
  };
  add_written("prose", held_out::prose(), 256);
  add_written("code", held_out::code(), 128);
  add_written("languages", held_out::other_languages(), 72);

  std::vector<Tokens> starts;
  for (const auto texts : {held_out::chat_prompts(), held_out::brief_prompts()}) {
    for (const std::string_view text : texts) {
      starts.push_back(ChatTemplate(model).tokens(user_request(text)));
    }
  }
  const size_t built_in = starts.size();
  for (const Request& prompt : user_prompts) {
    starts.push_back(ChatTemplate(model).tokens(prompt));
  }
  auto replies = sample_passages(model, starts,
                                 {.temperature = 0.8F,
                                  .min_p = 0.02F,
                                  .min_new_tokens = 2,
                                  .max_new_tokens = 64,
                                  .max_tokens = 384,
                                  .label = "Writing held-out replies"});
  for (size_t index = 0; index < replies.size(); ++index) {
    chosen.push_back(
        {index < built_in ? "chat" : "user", std::move(replies[index].tokens), replies[index].first_generated});
  }
  return chosen;
}

std::vector<ReferencePassage> record_passages(const SourceModel& source, const std::vector<Request>& user_prompts) {
  const auto model = load_model(source.gguf);
  const auto texts = choose_texts(*model, user_prompts);
  const auto context = make_context(*model, scoring_context_params());
  Progress progress("Recording the original model's predictions",
                    std::accumulate(texts.begin(), texts.end(), 0.0,
                                    [](double sum, const auto& text) { return sum + text.tokens.size(); }));
  std::vector<ReferencePassage> passages;
  for (const auto& [text, tokens, first_scored] : texts) {
    check_interrupt();
    passages.push_back(record_passage(context.get(), text, tokens, first_scored));
    progress.advance(static_cast<double>(tokens.size()));
  }
  return passages;
}

} // namespace

// Sums p * (log(p/q) + q/p - 1). The last two terms cancel over the vocabulary, and remove most sampling noise.
double ReferencePassage::kl(const ScoreAnswer& answer, size_t position) const {
  double sum = 0;
  for (size_t probe = position * k_probes_per_position; probe < (position + 1) * k_probes_per_position; ++probe) {
    const double log_ratio = log_probs[probe] - answer.log_probs[probe];
    sum += weights[probe] * (log_ratio + std::expm1(-log_ratio));
  }
  return sum;
}

llama_context_params scoring_context_params() {
  auto params = llama_context_default_params();
  params.n_ctx = params.n_batch = params.n_ubatch = k_score_context;
  return params;
}

ReferencePassage record_passage(llama_context* context, std::string text, Tokens tokens, int first_scored) {
  std::mt19937 random(std::accumulate(tokens.begin(), tokens.end(), int64_t{0}));
  ReferencePassage passage{std::move(text), {std::move(tokens), first_scored}};
  for_each_prediction(context, passage.query.tokens, first_scored, [&](std::span<float> logits) {
    record_position(passage, llama_model_get_vocab(llama_get_model(context)), logits,
                    std::ldexp(static_cast<double>(random()), -32));
  });
  return passage;
}

std::shared_ptr<const Reference> held_out_reference(const SourceModel& model,
                                                    const std::vector<Request>& user_prompts) {
  require_original(model);
  const auto scored = split_prompts(user_prompts).scored;
  const Json saved = cached_result("reference", {k_reference_version, model.key, held_out_text_key(), scored}, [&] {
    const auto passages = record_passages(model, scored);
    // Another CPU samples other replies, so scores are keyed by the tokens themselves.
    Hasher key;
    key.update(model.key).update(std::to_string(k_reference_version));
    for (const auto& passage : passages) {
      key.update(json_line(passage.query.tokens));
    }
    return Json{{"key", key.finish()}, {"passages", passages}};
  });
  return std::make_shared<Reference>(Reference{saved.at("key"), saved.at("passages")});
}

std::string held_out_text_key() {
  Hasher key;
  for (const auto texts : {held_out::chat_prompts(), held_out::brief_prompts(), held_out::prose(), held_out::code(),
                           held_out::other_languages()}) {
    for (const std::string_view text : texts) {
      key.update(text);
    }
  }
  return key.finish();
}

} // namespace armdyno
