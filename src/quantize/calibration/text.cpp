#include "quantize/calibration/text.hpp"

#include "quantize/calibration/openings.hpp"
#include "quantize/sampling.hpp"
#include "util/file.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/paths.hpp"

#include <algorithm>

namespace armdyno {
namespace {

constexpr int k_window_tokens = 512;
constexpr int k_passages_per_window = 2;
constexpr int k_windows_per_chat_window = 4;
constexpr size_t k_windows_per_written_window = 10;

// Narrow models need few tokens to pin their statistics down, and large ones pay dearly for each.
int window_count(const llama_model& model, int window_tokens) {
  const int most = llama_model_n_params(&model) > 1'000'000'000 ? 16384 : 32768;
  return std::max(k_windows_per_chat_window, std::min(64 * llama_model_n_embd(&model), most) / window_tokens);
}

// The user's prompts, spread evenly over their file, alternate with ours.
std::vector<Tokens> chat_starts(const llama_model& model, const std::vector<Prompt>& user_prompts, size_t count) {
  const auto requests = calibration_requests();
  const size_t from_user = std::min(user_prompts.size(), count / 2);
  std::vector<Tokens> starts;
  for (size_t index = 0, ours = 0; index < count; ++index) {
    if (index % 2 == 0 && index / 2 < from_user) {
      starts.push_back(chat_tokens(model, user_prompts[index / 2 * user_prompts.size() / from_user]));
    } else {
      starts.push_back(chat_tokens(model, {{"user", std::string(requests[ours++ % requests.size()])}}));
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

// Each replaces a window of prose: their indexes are even, and those of chat odd.
void mix_in_other_languages(const llama_model& model, std::vector<Tokens>& windows) {
  const size_t length = windows[0].size();
  size_t next = 0;
  const Tokens written = next_window({{text_tokens(model, calibration_languages())}}, next, windows.size() * length);
  auto unused = written.begin();
  for (size_t index = 4; index < windows.size(); index += k_windows_per_written_window, unused += length) {
    windows[index].assign(unused, unused + length);
  }
}

std::vector<Tokens> sample_windows(const SourceModel& source, const CalibrationOptions& options) {
  const auto model = load_model(source.gguf);
  const int length = std::clamp(llama_model_n_ctx_train(model.get()), 2 * k_passages_per_window, k_window_tokens);
  const int count = window_count(*model, length);
  const int chat_count = count / k_windows_per_chat_window;
  const int passage_tokens = length / k_passages_per_window;

  // Replies may stop early, so a window of them takes an extra one.
  const auto replies =
      sample_passages(*model, chat_starts(*model, options.user_prompts, chat_count * (k_passages_per_window + 1)),
                      {.seed = options.seed,
                       .max_new_tokens = passage_tokens * 3 / 4,
                       .max_tokens = length,
                       .label = "Writing calibration replies"});
  const auto prose = sample_passages(*model, prose_starts(*model, (count - chat_count) * k_passages_per_window),
                                     {.seed = options.seed,
                                      .min_new_tokens = passage_tokens,
                                      .max_new_tokens = passage_tokens,
                                      .max_tokens = passage_tokens,
                                      .label = "Writing calibration prose"});
  std::vector<Tokens> windows;
  size_t next_reply = 0;
  size_t next_prose = 0;
  for (int index = 1; index <= count; ++index) {
    windows.push_back(index % k_windows_per_chat_window == 0 ? next_window(replies, next_reply, length)
                                                             : next_window(prose, next_prose, length));
  }
  mix_in_other_languages(*model, windows);
  return windows;
}

std::string request_key(const SourceModel& model, const CalibrationOptions& options) {
  Json request = {"calibration text 1", model.key, options.seed, calibration_languages()};
  for (const auto texts : {calibration_openings(), calibration_requests()}) {
    request.push_back(std::vector<std::string>(texts.begin(), texts.end()));
  }
  for (const Prompt& prompt : options.user_prompts) {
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
