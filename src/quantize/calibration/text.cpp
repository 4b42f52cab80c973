#include "quantize/calibration/text.hpp"

#include "cache/cache.hpp"
#include "quantize/calibration/openings.hpp"
#include "quantize/calibration/requests.hpp"
#include "quantize/sources.hpp"
#include "quantize/stock.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace armdyno {

ARMDYNO_DEFINE_JSON(Passage, tokens, first_generated)

namespace {

constexpr int k_window_tokens = 512;
constexpr int k_passages_per_window = 2;
constexpr int k_fewest_windows = 4;
constexpr float k_prose_temperature = 0.9F; // hotter text rambles, and teaches less
constexpr uintmax_t k_large_model_bytes = 2'000'000'000;

enum Kind { prose, written, chat, languages };

// Any first few windows stand for the whole. Most text is ready-made, which teaches more than what a small model
// writes.
constexpr std::array k_mix = {written, languages, written, chat,    written, prose,     languages, written,
                              chat,    written,   prose,   written, written, languages, written,   chat};
// Narrow models need few tokens to pin their statistics down.
std::vector<Kind> window_kinds(const llama_model& model, int window_tokens, int most_tokens) {
  const int tokens = std::min(64 * llama_model_n_embd(&model), most_tokens);
  std::vector<Kind> kinds(std::max(k_fewest_windows, tokens / window_tokens));
  for (size_t index = 0; index < kinds.size(); ++index) {
    kinds[index] = k_mix[index % k_mix.size()];
  }
  return kinds;
}

// A large model still writes well in 4 bits, and half as fast again.
std::filesystem::path writer_file(const SourceModel& source) {
  return std::filesystem::file_size(source.gguf) > k_large_model_bytes ? stock_file(source, "Q4_0") : source.gguf;
}

// A model with a very short context gets their ends.
std::vector<Tokens> chat_starts(const llama_model& model, size_t count, size_t most_tokens) {
  const auto requests = calibration_requests();
  const ChatTemplate chat_template(model);
  std::vector<Tokens> starts(count);
  for (size_t index = 0; index < count; ++index) {
    const Tokens tokens = chat_template.tokens(user_request(requests[index % requests.size()]));
    starts[index].assign(tokens.end() - std::min(tokens.size(), most_tokens), tokens.end());
  }
  return starts;
}

std::vector<Tokens> prose_starts(const llama_model& model, size_t count, size_t most_tokens) {
  const auto openings = calibration_openings();
  std::vector<Tokens> starts(count);
  for (size_t index = 0; index < count; ++index) {
    starts[index] = text_tokens(model, openings[index % openings.size()]);
    starts[index].resize(std::min(starts[index].size(), most_tokens));
  }
  return starts;
}

std::vector<Passage> cut_into_passages(std::span<const llama_token> text, size_t length) {
  std::vector<Passage> passages;
  for (size_t first = 0; first < text.size(); first += length) {
    const auto part = text.subspan(first, std::min(length, text.size() - first));
    passages.push_back({{part.begin(), part.end()}});
  }
  return passages;
}

// Fills a window with the next passages, starting over if they run out.
Tokens next_window(const std::vector<Passage>& passages, size_t& next, size_t length) {
  Tokens window;
  while (window.size() < length) {
    const Tokens& tokens = passages[next++ % passages.size()].tokens;
    window.append_range(tokens);
  }
  window.resize(length);
  return window;
}

std::vector<Tokens> sample_windows(const SourceModel& source, uint32_t seed, int most_tokens) {
  const auto model = load_model(writer_file(source));
  const int length = std::clamp(llama_model_n_ctx_train(model.get()), 2 * k_passages_per_window, k_window_tokens);
  const std::vector<Kind> kinds = window_kinds(*model, length, most_tokens);
  const size_t chat_count = std::ranges::count(kinds, chat);
  const size_t prose_count = std::ranges::count(kinds, prose);
  const int passage_tokens = length / k_passages_per_window;

  std::map<Kind, std::vector<Passage>> passages;
  // Replies may stop early, so a window of them takes an extra one.
  passages[chat] =
      sample_passages(*model, chat_starts(*model, chat_count * (k_passages_per_window + 1), passage_tokens),
                      {.seed = seed,
                       .max_new_tokens = passage_tokens * 3 / 4,
                       .max_tokens = length,
                       .label = "Writing calibration replies"});
  passages[prose] =
      sample_passages(*model, prose_starts(*model, prose_count * k_passages_per_window, passage_tokens / 2),
                      {.seed = seed,
                       .temperature = k_prose_temperature,
                       .min_new_tokens = passage_tokens,
                       .max_new_tokens = passage_tokens,
                       .max_tokens = passage_tokens,
                       .label = "Writing calibration prose"});
  passages[written] = cut_into_passages(text_tokens(*model, calibration_prose()), length);
  passages[languages] = cut_into_passages(text_tokens(*model, calibration_languages()), length);

  std::vector<Tokens> windows;
  windows.reserve(kinds.size());
  std::map<Kind, size_t> next;
  for (const Kind kind : kinds) {
    windows.push_back(next_window(passages[kind], next[kind], length));
  }
  return windows;
}

} // namespace

CalibrationText calibration_text(const SourceModel& model, const CalibrationOptions& options) {
  const auto key_for = [&](const Json& requests) {
    return CacheKey("calibration", assets::k_calibration_text_sources,
                    {model.key, options.seed, options.tokens, requests});
  };
  const Json general =
      cached_json(key_for(nullptr), [&]() -> Json { return sample_windows(model, options.seed, options.tokens); });
  Json answered = Json::array();
  if (!options.user_prompts.empty()) {
    answered = cached_json(key_for(options.user_prompts),
                           [&]() -> Json { return answer_requests(*load_model(model.gguf), options); });
  }

  // The answers get a third of all the weight.
  const auto general_tokens = static_cast<int64_t>(general.size() * general[0].size());
  CalibrationText text{request_windows(answered, general_tokens / 2)};
  text.request_windows = text.windows.size();
  for (const Json& tokens : general) {
    add_window(text.windows, tokens);
  }
  text.key = sha256(json_line({key_for(nullptr).id, general, answered}));
  return text;
}

} // namespace armdyno
