#pragma once

#include "util/json_fwd.hpp"

#include <string>
#include <vector>

namespace armdyno {

struct ToolCall {
  std::string name;
  std::string arguments; // JSON text, though a model may write anything

  auto operator<=>(const ToolCall&) const = default;
};
ARMDYNO_DECLARE_JSON(ToolCall);

// What a model answered, or should answer.
struct Reply {
  std::string text;
  std::vector<ToolCall> tool_calls;
  std::string thinking; // no comparison below looks at it

  auto operator<=>(const Reply&) const = default;
};
ARMDYNO_DECLARE_JSON(Reply);

// From an assistant's message in OpenAI's form, such as a response's choices[0].message. Throws Json::exception.
Reply parse_reply(const Json& message);

// White space at the ends aside. Texts that are JSON objects or lists are compared as values.
bool same_text(const Reply& a, const Reply& b);
// The same calls in any order, with arguments compared as JSON values. True if neither calls a tool.
bool same_tool_calls(const Reply& a, const Reply& b);
// It makes the expected calls, whatever it says beside them; or, if none is expected, it says the expected text.
bool is_right(const Reply& reply, const Reply& expected);

} // namespace armdyno
