#pragma once

#include "util/json_fwd.hpp"

#include <map>
#include <optional>
#include <string>

namespace armdyno {

// How far a file's predictions are from the original model's, on held-out text.
struct Quality {
  double kl = 0; // what the budget applies to: the mean KL on prose, chat or the user's prompts, whichever is worst
  double kl_error = 0; // its standard error
  double kl_p99 = 0;
  std::map<std::string, double> kl_by_text; // by the kinds of docs/quality.md
  std::map<std::string, double> kl_error_by_text;
  double top_token_agreement = 0; // 0 to 1
  double perplexity = 0;
  double original_perplexity = 0;
  int tokens = 0;
};
ARMDYNO_DECLARE_JSON(Quality);

// The key of kl_by_text that no limit applies to, so that trying recipes until one passes cannot flatter it.
constexpr const char* k_fresh_text = "fresh";

// Whether this key of kl_by_text counts towards `kl`.
bool is_budgeted_text(std::string_view text);

struct Answer {
  std::string prompt;
  std::string original;
  std::string quantized;
};
ARMDYNO_DECLARE_JSON(Answer);

// How a file's greedy answers to the user's requests compare with the original model's.
struct Agreement {
  int requests = 0;
  int same_answers = 0;
  int tool_calls = 0; // the requests that the original answers by calling tools
  int same_tool_calls = 0;
  int lost_tool_calls = 0; // neither the original's nor the expected ones
  int expected = 0;        // the requests that came with an answer
  std::optional<int> right;
  std::optional<int> original_right;
};
ARMDYNO_DECLARE_JSON(Agreement);

} // namespace armdyno
