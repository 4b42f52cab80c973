#include "quality/reference.hpp"

#include "cache/cache.hpp"
#include "protocol/messages.hpp"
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

ARMDYNO_DEFINE_JSON(ReferencePassage, text, query, log_probs, weights, may_stop)

namespace {

constexpr size_t k_top_probes = 64;
constexpr size_t k_tail_probes = k_probes_per_position - k_top_probes - 1;
constexpr double k_real_chance_of_stopping = 0.01;
constexpr int k_lead_in_tokens = 8; // the start of a text is unscored, as no model can predict it
constexpr int k_long_tokens = 2048; // the default context
constexpr double k_long_unscored = 0.625;
// Every candidate file is scored on the user's requests, so what they do not share is rationed, as are their answers.
constexpr size_t k_user_prompt_tokens = 8192;
constexpr size_t k_least_user_requests = 4;
constexpr int k_user_answer_tokens = 2048;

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
  const auto normalizer = static_cast<float>(largest + std::log(total));
  const auto add = [&](llama_token token, double weight) {
    passage.query.probes.push_back(token);
    passage.log_probs.push_back(std::max(logits[token] - normalizer, k_least_log_prob));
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

std::vector<ChosenText> written_texts(const llama_model& model) {
  std::vector<ChosenText> chosen;
  const auto add = [&](const char* name, held_out::Texts texts, int max_tokens) {
    for (const std::string_view text : texts) {
      Tokens tokens = opening_tokens(model, text, max_tokens);
      const int lead_in = std::clamp(static_cast<int>(tokens.size()) / 2, 1, k_lead_in_tokens);
      chosen.push_back({name, std::move(tokens), lead_in});
    }
  };
  add("prose", held_out::prose(), 256);
  add(k_fresh_text, held_out::fresh_prose(), 256);
  add("code", held_out::code(), 128);
  add("languages", held_out::other_languages(), 72);
  const Tokens tokens = opening_tokens(model, held_out::long_text(), k_long_tokens);
  chosen.push_back({"long", tokens, static_cast<int>(k_long_unscored * static_cast<double>(tokens.size()))});
  return chosen;
}

std::vector<Tokens> user_starts(const llama_model& model, const ChatTemplate& chat,
                                const std::vector<Request>& requests) {
  std::vector<Tokens> starts;
  size_t unshared = 0;
  for (const Request& request : requests) {
    Tokens tokens = chat.tokens(request);
    if (const int trained = llama_model_n_ctx_train(&model); std::ssize(tokens) >= trained) {
      throw InputError(fmt::format("the request on line {} is {} tokens, and the model was trained on {}", request.line,
                                   tokens.size(), trained),
                       "Shorten or remove that request, or choose a model with a longer context.");
    }
    unshared += tokens.size() - (starts.empty() ? 0 : common_prefix(starts.back(), tokens));
    if (unshared > k_user_prompt_tokens && starts.size() >= k_least_user_requests) {
      note(fmt::format("Your requests are long, so KL is scored on {} of them.", starts.size()));
      break;
    }
    starts.push_back(std::move(tokens));
  }
  return starts;
}

std::vector<ChosenText> replies(llama_model& model, const std::vector<Request>& requests) {
  const ChatTemplate chat(model);
  const std::vector<Tokens> users = user_starts(model, chat, requests);
  std::vector<Tokens> ours;
  for (const auto texts : {held_out::chat_prompts(), held_out::brief_prompts()}) {
    for (const std::string_view text : texts) {
      ours.push_back(chat.tokens(user_request(text)));
    }
  }
  std::vector<ChosenText> chosen;
  for (Passage& reply : sample_passages(model, ours,
                                        {.temperature = 0.8F,
                                         .min_p = 0.02F,
                                         .min_new_tokens = 2,
                                         .max_new_tokens = 64,
                                         .label = "Writing held-out replies"})) {
    chosen.push_back({"chat", std::move(reply.tokens), reply.first_generated});
  }
  const int longest = std::min<int>(k_user_answer_tokens / std::max<size_t>(users.size(), 1), 256);
  auto request = requests.begin();
  for (Passage& answer : sample_passages(
           model, users, {.temperature = 0, .max_new_tokens = longest, .label = "Answering your requests"})) {
    const size_t end = answer.first_generated + max_tokens(*request++).value_or(longest);
    answer.tokens.resize(std::min(answer.tokens.size(), end));
    chosen.push_back({"user", std::move(answer.tokens), answer.first_generated});
  }
  return chosen;
}

std::vector<ReferencePassage> record_passages(const SourceModel& source, const std::vector<Request>& requests) try {
  const auto model = load_model(source.gguf);
  auto texts = written_texts(*model);
  std::ranges::move(replies(*model, requests), std::back_inserter(texts));
  size_t longest = 0;
  double tokens_in_all = 0;
  for (const ChosenText& chosen : texts) {
    longest = std::max(longest, chosen.tokens.size());
    tokens_in_all += static_cast<double>(chosen.tokens.size() - chosen.first_scored);
  }
  const auto context = make_context(*model, scoring_context_params(static_cast<int>(longest)));
  Predictor predictor(context.get());
  Progress progress("Recording the original model's predictions", tokens_in_all);
  std::vector<ReferencePassage> passages;
  for (const auto& [text, tokens, first_scored] : texts) {
    check_interrupt();
    share_cores(*context);
    passages.push_back(record_passage(predictor, *model, text, tokens, first_scored));
    progress.advance(static_cast<double>(passages.back().positions()));
  }
  return passages;
} catch (const NotFinite&) {
  throw InputError(fmt::format("{} itself predicts numbers that are not finite", source.name),
                   "Its weights are damaged, or overflow their type. Give the checkpoint as it was published.");
}

template <typename T> std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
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

llama_context_params scoring_context_params(int tokens, ggml_type kv_type) {
  auto params = llama_context_default_params();
  params.n_ctx = tokens;
  params.n_batch = params.n_ubatch = k_shallow_tokens;
  params.type_k = params.type_v = kv_type;
  return params;
}

ReferencePassage record_passage(Predictor& predictor, const llama_model& model, std::string text, Tokens tokens,
                                int first_scored) {
  std::mt19937 random(std::accumulate(tokens.begin(), tokens.end(), int64_t{0}));
  ReferencePassage passage{std::move(text), {std::move(tokens), first_scored}};
  predictor.for_each_prediction(passage.query.tokens, first_scored, [&](std::span<float> logits) {
    record_position(passage, llama_model_get_vocab(&model), logits, std::ldexp(static_cast<double>(random()), -32));
  });
  return passage;
}

std::shared_ptr<const Reference> held_out_reference(const SourceModel& model,
                                                    const std::vector<Request>& user_prompts) {
  require_original(model);
  const auto judging = split_prompts(user_prompts).scored;
  // By the requests and not their tokens, so that a template which prints the date does not retire it at midnight.
  Json inputs{model.key};
  for (const Request& request : judging) {
    inputs.push_back(request.body);
  }
  const CacheKey key("reference", assets::k_quality_sources, inputs);
  Reference reference{.passages = cached_json(key, [&]() -> Json { return record_passages(model, judging); })};
  // Another CPU, or another day, records other passages.
  Hasher content;
  for (const auto& passage : reference.passages) {
    content.update(bytes_of(passage.query.tokens))
        .update(bytes_of(passage.query.probes))
        .update(bytes_of(passage.log_probs));
  }
  reference.key = content.update(key.id).finish();
  return std::make_shared<Reference>(std::move(reference));
}

} // namespace armdyno
