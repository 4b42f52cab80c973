#pragma once

#include "util/error.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace armdyno {

// The conversation does not fit in the run's context.
struct ContextFull : InputError {
  using InputError::InputError;
};

struct Reply {
  std::string text;
  std::string thinking;      // what a reasoning model says before it answers
  std::string finish_reason; // "stop", or "length" if the context filled up; empty if the reply was cut off
  int prompt_tokens = 0;     // of the whole conversation
  int generated_tokens = 0;
  std::optional<double> first_token_ms;
  std::optional<double> decode_tok_s;
};

// Builds a reply from the server's response, which is a stream of events or one JSON error.
class ReplyParser {
public:
  // Takes the bytes in any pieces. Throws ContextFull, or SystemError for other errors and for nonsense.
  void feed(std::string_view bytes);
  // Once the response has ended.
  void finish() { feed("\n"); }

  const Reply& reply() const { return m_reply; }

private:
  void take_line(std::string_view line);

  std::string m_pending;
  Reply m_reply;
};

} // namespace armdyno
