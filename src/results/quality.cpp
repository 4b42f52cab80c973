#include "results/quality.hpp"

#include "util/json.hpp"

namespace armdyno {

ARMDYNO_DEFINE_JSON(Quality, kl, kl_error, kl_p99, kl_by_text, kl_error_by_text, top_token_agreement, perplexity,
                    original_perplexity, tokens)
ARMDYNO_DEFINE_JSON(Agreement, requests, same_answers, tool_calls, same_tool_calls, lost_tool_calls, expected, right,
                    original_right)
ARMDYNO_DEFINE_JSON(Answer, prompt, original, quantized)

bool is_budgeted_text(std::string_view text) {
  return text == "prose" || text == "long" || text == "chat" || text == "user";
}

} // namespace armdyno
