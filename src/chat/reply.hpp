#pragma once

#include "util/error.hpp"
#include "util/json_fwd.hpp"

#include <optional>
#include <string>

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

// Adds one event of the server's stream. Throws SystemError for nonsense.
void add_event(const Json& event, Reply& reply);

} // namespace armdyno
