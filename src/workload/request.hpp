#pragma once

#include "util/ordered_json.hpp"
#include "workload/reply.hpp"

#include <optional>
#include <string_view>

namespace armdyno {

// One call that an app makes to its model.
struct Request {
  // In OpenAI's chat-completions form, with "messages" last. It is JSON text because `Json` sorts keys, and the order
  // of a tool's parameters is part of the prompt. Key caches on this, not on what a template makes of it today.
  std::string body;
  std::optional<Reply> expected;
  int line = 0; // in its file; in a JSON document, its place in the list

  auto operator<=>(const Request&) const = default;
};
ARMDYNO_DECLARE_JSON(Request);

// One message from the user.
Request user_request(std::string_view text);

// Ready to POST to /v1/chat/completions, with `changes` made as a JSON merge patch: null removes a key.
std::string request_body(const Request& request, const Json& changes);

// The request's own limit on the length of its answer.
std::optional<int> max_tokens(const Request& request);

// The text of the message that is to be answered.
std::string last_message(const Request& request);

// A request's body, parsed with its keys in order; and the request that has such a body.
OrderedJson body_of(const Request& request);
Request request_with(const OrderedJson& body);

} // namespace armdyno
