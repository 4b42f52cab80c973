#pragma once

#include "util/error.hpp"
#include "util/json_fwd.hpp"

#include <optional>
#include <string>
#include <vector>

namespace armdyno {

// The conversation does not fit in the run's context.
struct ContextFull : InputError {
  using InputError::InputError;
};

struct ChatToolCall {
  std::string name;
  std::string arguments; // JSON text

  bool operator==(const ChatToolCall&) const = default;
};
ARMDYNO_DECLARE_JSON(ChatToolCall);

struct ChatReply {
  std::string text;
  std::string thinking; // what a reasoning model says before it answers
  std::vector<ChatToolCall> tool_calls;
  std::string
      finish_reason;     // "stop", "tool_calls", or "length" if the context filled up; empty if the reply was cut off
  int prompt_tokens = 0; // of the whole conversation
  int reused_tokens = 0; // of those, the ones that the server did not have to read again
  int generated_tokens = 0;
  std::optional<double> first_token_ms;
  std::optional<double> decode_tok_s;
};

// Adds one event of the server's stream. Throws SystemError for nonsense.
void add_event(const Json& event, ChatReply& reply);

} // namespace armdyno
