#include "quantize/replay/window.hpp"

#include "workload/render.hpp"

namespace armdyno {

int Window::shared_with(const Tokens& text) const {
  const auto first_text = std::span(tokens).first(std::ranges::count(starts, 0));
  return static_cast<int>(common_prefix(text, first_text));
}

void Window::add(const Tokens& text) {
  const auto start = static_cast<int>(size());
  for (int position = shared_with(text); position < std::ssize(text); ++position) {
    tokens.push_back(text[position]);
    positions.push_back(position);
    starts.push_back(start);
    weights.push_back(1);
  }
}

void add_window(Windows& windows, const Tokens& text) {
  windows.push_back({.first_row = token_count(windows)});
  windows.back().add(text);
}

int64_t token_count(std::span<const Window> windows) {
  return windows.empty() ? 0 : windows.back().first_row + windows.back().size();
}

Tokens longest_text(std::span<const Window> windows) {
  const Window& window =
      *std::ranges::max_element(windows, {}, [](const Window& each) { return std::ranges::max(each.positions); });
  const auto last = std::ranges::max_element(window.positions) - window.positions.begin();
  const int start = window.starts[last];
  Tokens text(window.tokens.begin(), window.tokens.begin() + window.positions[start]);
  text.insert(text.end(), window.tokens.begin() + start, window.tokens.begin() + last + 1);
  return text;
}

// Recurrent layers take a batch whole only if its texts are equally long, so each is filled up from the next windows.
std::vector<Tokens> equal_texts(std::span<const Window> windows, int64_t most_length, int64_t most_tokens) {
  const int64_t longest_window = std::ranges::max_element(windows, {}, &Window::size)->size();
  const auto length = static_cast<size_t>(std::min(longest_window, most_length));
  constexpr size_t widest_batch = 64;
  const size_t most_texts = std::min<size_t>(most_tokens / length, widest_batch);
  std::vector<Tokens> texts;
  for (size_t next = 0; next < windows.size() && (texts.empty() || texts.size() < most_texts);) {
    Tokens& text = texts.emplace_back();
    while (text.size() < length) {
      text.append_range(windows[next++ % windows.size()].tokens);
    }
    text.resize(length);
  }
  return texts;
}

} // namespace armdyno
