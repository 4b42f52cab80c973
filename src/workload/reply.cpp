#include "workload/reply.hpp"

#include "util/error.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

std::string text_under(const Json& message, const char* key) {
  std::vector<std::string> parts;
  for (const Json& part : message.value(key, Json())) { // a string is a range of itself, and null is empty
    parts.push_back(part.is_object() ? part.at("text") : part);
  }
  return join(parts, "\n");
}

// The object or list that the text spells, or else the text.
Json value_of(std::string_view text) {
  text = trim(text);
  try {
    return text.starts_with('{') || text.starts_with('[') ? parse_json(text, "a reply") : Json(text);
  } catch (const InputError&) {
    return text;
  }
}

Json arguments_of(const ToolCall& call) {
  return trim(call.arguments).empty() ? Json::object() : value_of(call.arguments);
}

} // namespace

ARMDYNO_DEFINE_JSON(ToolCall, name, arguments)
ARMDYNO_DEFINE_JSON(Reply, text, tool_calls, thinking)

Reply parse_reply(const Json& message) {
  Reply reply{.text = text_under(message, "content"), .thinking = text_under(message, "reasoning_content")};
  for (const Json& call : message.value("tool_calls", Json())) {
    reply.tool_calls.push_back(call.at("function"));
  }
  return reply;
}

bool same_text(const Reply& a, const Reply& b) {
  return value_of(a.text) == value_of(b.text);
}

bool same_tool_calls(const Reply& a, const Reply& b) {
  return std::ranges::is_permutation(a.tool_calls, b.tool_calls, [](const ToolCall& first, const ToolCall& second) {
    return first.name == second.name && arguments_of(first) == arguments_of(second);
  });
}

bool is_right(const Reply& reply, const Reply& expected) {
  return same_tool_calls(reply, expected) && (!expected.tool_calls.empty() || same_text(reply, expected));
}

} // namespace armdyno
