#pragma once

#include "linalg/matrix.hpp"
#include "model/llama_model.hpp"

namespace armdyno {

// Texts that are run together, each as if from an empty context. The first is here whole. Of a later one, only what
// follows the start that it shares with the first is, so an app's system prompt is computed once for many requests.
// A token sees that shared start, and its own text up to itself.
struct Window {
  Tokens tokens;
  std::vector<int> positions; // of each token in its text
  std::vector<int> starts;    // for each token, where its text's own tokens start in `tokens`
  std::vector<float> weights; // how much the prediction that each token makes counts
  int64_t first_row = 0;      // in a stream, which has a row for each token of one window after another

  int64_t size() const { return std::ssize(tokens); }
  template <typename T> Slice<T> rows_of(Slice<T> stream) const { return stream.some_rows(first_row, size()); }

  // How many tokens of `text` need not be added.
  int shared_with(const Tokens& text) const;
  void add(const Tokens& text);
};

using Windows = std::vector<Window>;

// Starts a window with `text`.
void add_window(Windows& windows, const Tokens& text);
int64_t token_count(std::span<const Window> windows);
// The longest of all their texts, whole.
Tokens longest_text(std::span<const Window> windows);

// The first windows as texts of one length, for one batch of llama.cpp's. There is at least one.
std::vector<Tokens> equal_texts(std::span<const Window> windows, int64_t most_length, int64_t most_tokens);

} // namespace armdyno
