#include "workload/read/messages.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

std::string string_under(const OrderedJson& json, Keys keys) {
  const OrderedJson* value = find_field(json, keys);
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

// "call" stands for ShareGPT's role whose text is a tool call.
std::string role_named(const std::string& name, const LogPlace& place) {
  for (const char* role : {"system", "developer", "user", "assistant", "tool"}) {
    if (is_one_of(name, {role})) {
      return role;
    }
  }
  if (is_one_of(name, {"human"})) {
    return "user";
  }
  if (is_one_of(name, {"gpt", "model", "bot", "chatbot", "ai"})) {
    return "assistant";
  }
  if (is_one_of(name, {"function", "observation", "function_response", "tool_response", "ipython"})) {
    return "tool";
  }
  if (is_one_of(name, {"function_call", "tool_call"})) {
    return "call";
  }
  place.refuse(name.empty() ? "has a message without a role"
                            : fmt::format("has the role \"{:.40}\", not system, user, assistant or tool", name));
}

bool is_call(const OrderedJson& json) {
  return is_one_of(string_under(json, {"type"}), {"function_call", "tool_use", "function"}) ||
         (find_field(json, {"name"}) != nullptr && find_field(json, {"arguments"}) != nullptr);
}

bool is_tool_result(const OrderedJson& json) {
  return is_one_of(string_under(json, {"type"}), {"function_call_output", "tool_result"});
}

bool is_thinking(const OrderedJson& json) {
  const OrderedJson* thought = find_field(json, {"thought"});
  return is_one_of(string_under(json, {"type"}), {"thinking", "reasoning", "redacted_thinking"}) ||
         (thought != nullptr && *thought == true);
}

bool has_text(const OrderedJson& message) {
  return !message["content"].is_string() || !message["content"].get_ref<const std::string&>().empty();
}

std::string as_text(const OrderedJson& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

OrderedJson tool_call(const OrderedJson& json, const LogPlace& place) {
  Fields call(json, place, "a tool call");
  call.take({"type"});
  const std::string id = call.take_text({"call_id", "id", "tool_use_id"});
  OrderedJson read;
  if (const OrderedJson* function = call.take({"function"})) {
    read = tool_call(*function, place);
  } else {
    const std::string name = call.take_text({"name"});
    if (name.empty()) {
      place.refuse(R"(has a tool call without a "name")");
    }
    const OrderedJson* arguments = call.take({"arguments", "args", "input", "parameters"});
    read = {{"type", "function"},
            {"function", {{"name", name}, {"arguments", arguments ? as_text(*arguments) : "{}"}}}};
  }
  if (!id.empty()) {
    read["id"] = id;
  }
  call.finish();
  return read;
}

// What a vendor's response wraps around the answer, or null if this is no such wrapping.
const OrderedJson* inside_response(const OrderedJson& json, const LogPlace& place) {
  if (const OrderedJson* list = find_field(json, {"choices", "candidates"});
      list != nullptr && list->is_array() && !list->empty() && list->front().is_object()) {
    if (list->size() > 1) {
      place.unused_keys->emplace("choices after the first");
    }
    return &list->front();
  }
  if (find_field(json, {"status_code"}) != nullptr) {
    return find_field(json, {"body"});
  }
  const OrderedJson* inner = find_field(json, {"message", "output", "content"});
  if (inner != nullptr && !is_message(json) && !inner->empty() &&
      (is_message(inner->is_array() ? inner->front() : *inner) || find_field(*inner, {"message"}) != nullptr)) {
    return inner;
  }
  return find_field(json, {"finish_reason"}) != nullptr ? find_field(json, {"text"}) : nullptr;
}

bool is_answer_part(const OrderedJson& json) {
  return is_message(json) || is_call(json) || find_field(json, {"tool_calls"}) != nullptr ||
         is_one_of(string_under(json, {"type"}), {"text", "output_text"});
}

} // namespace

bool is_message(const OrderedJson& json) {
  return find_field(json, {"role", "parts"}) != nullptr ||
         (find_field(json, {"from"}) != nullptr && find_field(json, {"value", "content"}) != nullptr) ||
         is_one_of(string_under(json, {"type"}), {"function_call", "function_call_output", "reasoning"});
}

struct MessageList::Draft {
  std::string role;
  std::vector<std::string> texts;
  std::string thinking;
  OrderedJson calls = OrderedJson::array();
  std::string name;

  bool empty() const { return texts.empty() && thinking.empty() && calls.empty(); }
};

void MessageList::add_text(std::string_view role, std::string_view text) {
  if (!text.empty()) {
    commit({std::string(role), {std::string(text)}});
  }
}

void MessageList::add(const OrderedJson& json, const LogPlace& place) {
  Fields message(json, place, "a message");
  const std::string role = message.take_text({"role", "from"});
  if (role.empty() && (is_call(json) || is_tool_result(json) || is_thinking(json))) {
    Draft draft{"assistant"};
    add_part(json, place, draft);
    if (!draft.empty()) {
      commit(draft);
    }
    return;
  }
  // Gemini's lone message needs no role.
  Draft draft{role.empty() && find_field(json, {"parts"}) != nullptr ? "user" : role_named(role, place)};
  message.take({"type"});
  if (draft.role == "tool" && find_field(json, {"parts"}) == nullptr) {
    add_tool_result(message);
    return;
  }
  const size_t before = m_messages.size();
  add_content(message, draft);
  message.finish();
  if (!draft.empty() || m_messages.size() == before) { // tool results alone leave no message of the user's
    commit(draft);
  }
}

void MessageList::add_content(Fields& message, Draft& draft) {
  const LogPlace& place = message.place();
  if (const OrderedJson* content = message.take({"content", "value", "parts", "text", "message"})) {
    if (draft.role == "call") {
      const OrderedJson calls = parse_ordered_json(as_text(*content), place.name + " in a tool call,");
      for (const OrderedJson& call : calls.is_array() ? calls : OrderedJson::array({calls})) {
        draft.calls.push_back(tool_call(call, place));
      }
    } else if (content->is_array() || content->is_string()) {
      for (const OrderedJson& part : *content) { // a string is a range of itself
        add_part(part, place, draft);
      }
    } else {
      message.refuse_last("text");
    }
  }
  if (draft.role == "call") {
    draft.role = "assistant";
  }
  for (const OrderedJson& call : message.take_list({"tool_calls"})) {
    draft.calls.push_back(tool_call(call, place));
  }
  if (const OrderedJson* call = message.take({"function_call"})) {
    draft.calls.push_back(tool_call(*call, place));
  }
  if (std::string refusal = message.take_text({"refusal"}); !refusal.empty()) {
    draft.texts.push_back(std::move(refusal));
  }
  draft.thinking += message.take_text({"reasoning_content", "reasoning", "thinking"});
  draft.name = message.take_text({"name"});
}

void MessageList::add_part(const OrderedJson& json, const LogPlace& place, Draft& draft) {
  if (json.is_string()) {
    draft.texts.push_back(json);
    return;
  }
  if (is_call(json)) {
    draft.calls.push_back(tool_call(json, place));
    return;
  }
  Fields part(json, place, "text");
  const std::string type = part.take_text({"type"});
  if (is_tool_result(json)) {
    add_tool_result(part);
    return;
  }
  if (const OrderedJson* call = part.take({"function_call", "tool_use"})) {
    draft.calls.push_back(tool_call(*call, place));
  } else if (const OrderedJson* result = part.take({"function_response", "tool_result"})) {
    Fields fields(*result, place, "a tool's result");
    add_tool_result(fields);
  } else if (is_thinking(json)) {
    draft.thinking += part.take_text({"thinking", "text", "content", "summary"});
    part.take({"thought"});
    part.set_aside({"summary", "encrypted_content", "data"});
  } else if (find_field(json, {"text", "refusal"}) != nullptr) {
    draft.texts.push_back(part.take_text({"text", "refusal"}));
  } else {
    const std::string kind = type.empty() && !json.empty() ? json.begin().key() : type;
    place.refuse(fmt::format("has a part that is not text, \"{:.40}\"", kind),
                 "armdyno runs text alone. Remove the part, or the request.");
  }
  part.finish();
}

void MessageList::add_tool_result(Fields& result) {
  OrderedJson message{{"role", "tool"}, {"content", ""}};
  if (const OrderedJson* content = result.take({"content", "value", "output", "response", "text"})) {
    const bool in_parts = content->is_array() && find_field(content->front(), {"text", "source", "image_url"});
    Draft draft;
    for (const OrderedJson& part : in_parts ? *content : OrderedJson(as_text(*content))) {
      add_part(part, result.place(), draft);
    }
    message["content"] = join(draft.texts, "\n");
  }
  if (std::string name = result.take_text({"name", "tool_name"}); !name.empty()) {
    message["name"] = name;
  }
  if (std::string id = result.take_text({"tool_call_id", "tool_use_id", "call_id", "id"}); !id.empty()) {
    message["tool_call_id"] = id;
  }
  result.finish();
  m_messages.push_back(std::move(message));
}

void MessageList::commit(const Draft& draft) {
  // Some vendors list a turn's thinking, text and calls one after another.
  const bool after_assistant = !m_messages.empty() && m_messages.back()["role"] == "assistant";
  const bool continues = draft.role == "assistant" && after_assistant && draft.thinking.empty() &&
                         (draft.texts.empty() || !has_text(m_messages.back()));
  if (!continues) {
    m_messages.push_back({{"role", draft.role}, {"content", ""}});
  }
  OrderedJson& message = m_messages.back();
  if (draft.texts.size() == 1) {
    message["content"] = draft.texts.front();
  } else if (!draft.texts.empty()) {
    message["content"] = OrderedJson::array(); // how parts are joined is up to the template
    for (const std::string& text : draft.texts) {
      message["content"].push_back({{"type", "text"}, {"text", text}});
    }
  }
  if (!draft.name.empty()) {
    message["name"] = draft.name;
  }
  if (!draft.thinking.empty()) {
    message["reasoning_content"] = draft.thinking;
  }
  for (const OrderedJson& call : draft.calls) {
    message["tool_calls"].push_back(call);
  }
}

void MessageList::add_answer(const OrderedJson& answer, const LogPlace& place) {
  if (const OrderedJson* error = find_field(answer, {"error"}); error != nullptr && error->is_object()) {
    place.unused_keys->emplace("responses that failed");
  } else if (const OrderedJson* inner = inside_response(answer, place)) {
    add_answer(*inner, place);
  } else if (is_message(answer) || is_call(answer)) {
    add(answer, place);
  } else if (is_answer_part(answer)) {
    Fields message(answer, place, "an answer");
    Draft draft{"assistant"};
    message.take({"type"});
    add_content(message, draft);
    message.finish();
    commit(draft);
  } else if (answer.is_array() && (answer.size() == 1 || std::ranges::all_of(answer, is_answer_part))) {
    for (const OrderedJson& item : answer) {
      add_answer(item, place);
    }
  } else if (answer.is_array() && answer.front().is_string()) {
    place.refuse("has a list of answers", "Give the one that is expected.");
  } else {
    add_text("assistant", as_text(answer));
  }
}

void MessageList::append(const MessageList& more) {
  m_messages.insert(m_messages.end(), more.m_messages.begin(), more.m_messages.end());
}

std::optional<Reply> MessageList::take_answer() {
  Reply answer;
  while (!m_messages.empty() && m_messages.back()["role"] == "assistant") {
    const Reply earlier = parse_reply(Json(m_messages.back()));
    answer.text.insert(0, earlier.text + (earlier.text.empty() || answer.text.empty() ? "" : "\n"));
    answer.thinking.insert(0, earlier.thinking);
    answer.tool_calls.insert(answer.tool_calls.begin(), earlier.tool_calls.begin(), earlier.tool_calls.end());
    m_messages.erase(m_messages.size() - 1);
  }
  return answer == Reply() ? std::nullopt : std::optional(std::move(answer));
}

bool MessageList::has(std::string_view role) const {
  return std::ranges::any_of(m_messages, [&](const OrderedJson& message) {
    return message["role"].get_ref<const std::string&>() == role && has_text(message);
  });
}

} // namespace armdyno
