#include "quantize/calibration/requests.hpp"

#include "util/progress.hpp"

#include <fmt/core.h>

namespace armdyno {
namespace {

constexpr size_t k_most_requests = 48;
constexpr int k_most_request_tokens = 8192; // of one, and of all with their shared starts counted once a window
constexpr int k_most_answer_tokens = 192;
constexpr int k_short_window = 512;
constexpr float k_most_answer_weight = 16;

template <typename T> std::vector<T> spread_over(const std::vector<T>& items, size_t most) {
  std::vector<T> chosen;
  for (size_t index = 0, count = std::min(most, items.size()); index < count; ++index) {
    chosen.push_back(items[index * items.size() / count]);
  }
  return chosen;
}

// Attention's cost grows with the square of a window, so one holds at most as much again as its texts share.
bool has_room(const Window& window, const Tokens& text) {
  const int shared = window.shared_with(text);
  return window.size() + std::ssize(text) - shared <= std::max(k_short_window, 2 * shared);
}

} // namespace

std::vector<Passage> answer_requests(llama_model& model, const CalibrationOptions& options) {
  const int limit = std::min(k_most_request_tokens, llama_model_n_ctx_train(&model));
  const ChatTemplate chat_template(model);
  std::vector<Passage> prompts;
  for (const Request& request :
       spread_over(options.user_prompts, k_most_requests * options.tokens / k_most_calibration_tokens)) {
    prompts.push_back({chat_template.tokens(request)});
  }
  if (const auto long_ones =
          std::erase_if(prompts, [&](const Passage& each) { return std::ssize(each.tokens) >= limit; })) {
    note(fmt::format("Calibration leaves out {} of your requests, of {} tokens or more.", long_ones, limit));
  }
  size_t count = prompts.size();
  while (token_count(request_windows(spread_over(prompts, count), 0)) > k_most_request_tokens) {
    --count;
  }

  std::vector<Tokens> starts;
  std::ranges::transform(spread_over(prompts, count), std::back_inserter(starts), &Passage::tokens);
  return sample_passages(model, starts,
                         {.seed = options.seed,
                          .min_p = 0.05F,
                          .max_new_tokens = k_most_answer_tokens,
                          .label = "Answering your requests for calibration"});
}

Windows request_windows(std::vector<Passage> answered, int64_t answers_worth) {
  float answer_tokens = 1;
  for (const Passage& passage : answered) {
    answer_tokens += std::ssize(passage.tokens) - passage.first_generated;
  }
  const float weight = std::clamp(answers_worth / answer_tokens, 1.F, k_most_answer_weight);

  std::ranges::sort(answered, {}, &Passage::tokens);
  Windows windows;
  for (const Passage& passage : answered) {
    const bool joins = !windows.empty() && has_room(windows.back(), passage.tokens);
    const int64_t first = joins ? windows.back().size() : 0;
    if (joins) {
      windows.back().add(passage.tokens);
    } else {
      add_window(windows, passage.tokens);
    }
    Window& window = windows.back();
    for (int64_t token = first; token < window.size(); ++token) {
      const int predicted = window.positions[token] + 1;
      if (predicted >= passage.first_generated && predicted < std::ssize(passage.tokens)) {
        window.weights[token] = weight;
      }
    }
  }
  return windows;
}

} // namespace armdyno
