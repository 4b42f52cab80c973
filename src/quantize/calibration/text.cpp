#include "quantize/calibration/text.hpp"

#include "quality/sampling.hpp"
#include "quantize/calibration/openings.hpp"
#include "quantize/stock.hpp"
#include "util/file.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/paths.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace armdyno {
namespace {

constexpr int k_window_tokens = 512;
constexpr int k_passages_per_window = 2;
constexpr int k_fewest_windows = 4;
constexpr int k_most_tokens = 32768;
constexpr uintmax_t k_large_model_bytes = 2'000'000'000;

enum Kind { prose, chat, languages };

// Any first few windows stand for the whole. Other languages are ready-made, as small models soon drift out of them.
constexpr std::array k_mix = {prose, languages, prose, chat, prose, prose,     languages, chat,
                              prose, prose,     prose, chat, prose, languages, prose,     chat};

// Narrow models need few tokens to pin their statistics down.
std::vector<Kind> window_kinds(const llama_model& model, int window_tokens) {
  const int tokens = std::min(64 * llama_model_n_embd(&model), k_most_tokens);
  std::vector<Kind> kinds(std::max(k_fewest_windows, tokens / window_tokens));
  for (size_t index = 0; index < kinds.size(); ++index) {
    kinds[index] = k_mix[index % k_mix.size()];
  }
  return kinds;
}

// A large model still writes well in 4 bits, and half as fast again.
fs::path writer_file(const SourceModel& source) {
  return fs::file_size(source.gguf) > k_large_model_bytes ? stock_file(source, "Q4_0") : source.gguf;
}

// The user's prompts, spread evenly over their file, alternate with ours.
std::vector<Tokens> chat_starts(const llama_model& model, const std::vector<Request>& user_prompts, size_t count) {
  const auto requests = calibration_requests();
  const size_t from_user = std::min(user_prompts.size(), count / 2);
  std::vector<Tokens> starts;
  for (size_t index = 0, ours = 0; index < count; ++index) {
    if (index % 2 == 0 && index / 2 < from_user) {
      starts.push_back(ChatTemplate(model).tokens(user_prompts[index / 2 * user_prompts.size() / from_user]));
    } else {
      starts.push_back(ChatTemplate(model).tokens(user_request(requests[ours++ % requests.size()])));
    }
  }
  return starts;
}

std::vector<Tokens> prose_starts(const llama_model& model, size_t count) {
  const auto openings = calibration_openings();
  std::vector<Tokens> starts(count);
  for (size_t index = 0; index < count; ++index) {
    starts[index] = text_tokens(model, openings[index % openings.size()]);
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
    window.insert(window.end(), tokens.begin(), tokens.end());
  }
  window.resize(length);
  return window;
}

std::vector<Tokens> sample_windows(const SourceModel& source, const CalibrationOptions& options) {
  const auto model = load_model(writer_file(source));
  const int length = std::clamp(llama_model_n_ctx_train(model.get()), 2 * k_passages_per_window, k_window_tokens);
  const std::vector<Kind> kinds = window_kinds(*model, length);
  const size_t chat_count = std::ranges::count(kinds, chat);
  const size_t prose_count = std::ranges::count(kinds, prose);
  const int passage_tokens = length / k_passages_per_window;

  std::map<Kind, std::vector<Passage>> passages;
  // Replies may stop early, so a window of them takes an extra one.
  passages[chat] =
      sample_passages(*model, chat_starts(*model, options.user_prompts, chat_count * (k_passages_per_window + 1)),
                      {.seed = options.seed,
                       .max_new_tokens = passage_tokens * 3 / 4,
                       .max_tokens = length,
                       .label = "Writing calibration replies"});
  passages[prose] = sample_passages(*model, prose_starts(*model, prose_count * k_passages_per_window),
                                    {.seed = options.seed,
                                     .min_new_tokens = passage_tokens,
                                     .max_new_tokens = passage_tokens,
                                     .max_tokens = passage_tokens,
                                     .label = "Writing calibration prose"});
  passages[languages] = cut_into_passages(text_tokens(*model, calibration_languages()), length);

  std::vector<Tokens> windows;
  windows.reserve(kinds.size());
  std::map<Kind, size_t> next;
  for (const Kind kind : kinds) {
    windows.push_back(next_window(passages[kind], next[kind], length));
  }
  return windows;
}

std::string request_key(const SourceModel& model, const CalibrationOptions& options) {
  Json request = {"calibration text 2", model.key, options.seed, calibration_languages()};
  for (const auto texts : {calibration_openings(), calibration_requests()}) {
    request.push_back(std::vector<std::string>(texts.begin(), texts.end()));
  }
  for (const Request& prompt : options.user_prompts) {
    request.push_back(prompt.size());
    for (const auto& [role, content] : prompt) {
      request.push_back({role, content});
    }
  }
  return sha256(json_line(request));
}

} // namespace

CalibrationText calibration_text(const SourceModel& model, const CalibrationOptions& options) {
  const fs::path path = cache_dir() / "calibration" / (request_key(model, options) + ".json");
  const Fd lock = lock_file(path.string() + ".lock", "another run that is writing calibration text");
  if (!fs::exists(path)) {
    write_file(path, json_line(sample_windows(model, options)));
  }
  const std::string saved = read_file(path);
  return {parse_json(saved, path.string()).get<std::vector<Tokens>>(), sha256(model.key + saved)};
}

} // namespace armdyno
