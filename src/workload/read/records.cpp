#include "workload/read/records.hpp"

#include "util/error.hpp"
#include "util/interrupt.hpp"
#include "util/text.hpp"
#include "workload/read/options.hpp"
#include "workload/render.hpp"

namespace armdyno {
namespace {

constexpr size_t k_max_request_bytes = 4U << 20U;
constexpr size_t k_max_requests = 1'000'000;
constexpr size_t k_max_total_bytes = 512U << 20U; // a transcript's system message is copied into every turn

const Keys k_conversation_keys = {"messages", "conversations", "conversation", "contents"};
const Keys k_prompt_keys = {"prompt", "instruction", "question", "query",   "turns", "input",
                            "text",   "content",     "message",  "request", "user"};
const Keys k_answer_keys = {"expected",   "expected_answer", "expected_output", "answer", "output",
                            "completion", "response",        "reply",           "ideal",  "target",
                            "reference",  "assistant",       "chosen"};

bool is_conversation(const OrderedJson& json) {
  return json.is_array() && !json.empty() && is_message(json.front());
}

// LLaMA-Factory's history is pairs of a question and its answer.
void add_messages(const OrderedJson& list, MessageList& messages, const LogPlace& place) {
  for (const OrderedJson& item : list) {
    if (item.is_array() && item.size() == 2 && item[0].is_string() && item[1].is_string()) {
      messages.add_text("user", item[0].get<std::string>());
      messages.add_text("assistant", item[1].get<std::string>());
    } else if (item.is_string() && list.size() == 1) {
      messages.add_text("user", item.get<std::string>());
    } else {
      messages.add(item, place);
    }
  }
}

void take_prompt(Fields& record, MessageList& messages) {
  const LogPlace& place = record.place();
  if (const OrderedJson* user = record.peek({"user"}); user && !holds_text(*user) && !record.peek({"assistant"})) {
    record.set_aside({"user"}); // an id, and not what the user said
  }
  const OrderedJson* main = record.peek(k_prompt_keys);
  if (main == nullptr) {
    place.refuse(R"(has nothing under "messages", "conversations", "prompt", "instruction" or "text")");
  }
  if (is_conversation(*main)) {
    add_messages(*record.take(k_prompt_keys), messages, place);
    return;
  }
  if (main->is_array() && main->size() > 1 && main->front().is_string()) {
    record.take(k_prompt_keys);
    record.refuse_last("one prompt",
                       "Give each prompt a line, or the turns as messages with the answers between them.");
  }
  std::vector<std::string> parts{record.take_text(k_prompt_keys)};
  for (const char* key : {"input", "context", "contexts", "passage", "document", "documents"}) {
    if (record.peek({key}) != nullptr) {
      parts.push_back(record.take_text({key}));
    }
  }
  messages.add_text("user", trim(join(parts, "\n\n")));
}

void take_messages(Fields& record, MessageList& messages) {
  const LogPlace& place = record.place();
  messages.add_text("system", record.take_text({"system", "system_prompt", "system_message", "system_instruction",
                                                "instructions", "preamble"}));
  add_messages(record.take_list({"history", "chat_history"}), messages, place);
  if (record.peek(k_conversation_keys) == nullptr) {
    take_prompt(record, messages);
    return;
  }
  add_messages(record.take_list(k_conversation_keys), messages, place);
  record.set_aside({"user"});
}

void refuse_what_cannot_be_replayed(const Fields& record) {
  for (const char* key : {"previous_response_id", "cached_content"}) {
    if (record.peek({key}) != nullptr) {
      record.place().refuse(fmt::format("leaves its earlier messages on a server, under \"{}\"", key),
                            "Log the whole conversation with each request.");
    }
  }
  if (const OrderedJson* continued = record.peek({"continue_final_message"}); continued && *continued != false) {
    record.place().refuse(
        R"(has "continue_final_message", but a last message of the assistant's is the expected answer)",
        "Remove the key, and that message unless it is the whole answer.");
  }
}

// Batch files and logs wrap the request, and keep the response beside it.
void take_record(const OrderedJson& json, const LogPlace& place, OrderedJson& body, MessageList& messages) {
  Fields record(json, place, "a request");
  const Keys wrappers = {"body", "params", "request", "request_body"};
  if (const OrderedJson* inner = record.peek(wrappers); inner != nullptr && inner->is_object()) {
    take_record(*record.take(wrappers), place, body, messages);
  } else {
    refuse_what_cannot_be_replayed(record);
    take_options(record, body);
    take_messages(record, messages);
  }
  if (const OrderedJson* answer = record.take(k_answer_keys)) {
    const std::optional<Reply> last = messages.take_answer();
    messages.add_answer(*answer, place);
    if (last && last != MessageList(messages).take_answer()) {
      place.refuse("ends with a message of the assistant's, and has another answer beside it", "Keep one of the two.");
    }
  }
  record.finish();
}

// One order, so that the same request has the same body in every vendor's form.
OrderedJson in_order(OrderedJson options, const MessageList& messages) {
  std::set<std::string> keys;
  for (const auto& option : options.items()) {
    keys.insert(option.key());
  }
  OrderedJson body;
  for (const std::string& key : keys) {
    body[key] = std::move(options[key]);
  }
  body["messages"] = messages.json();
  return body;
}

} // namespace

bool is_prompt_key(std::string_view key) {
  return is_one_of(key, k_prompt_keys) || is_one_of(key, k_conversation_keys);
}

bool is_answer_key(std::string_view key) {
  return is_one_of(key, k_answer_keys);
}

void RecordReader::add(const OrderedJson& json, const LogPlace& place) {
  const Keys lists = {"prompts", "requests", "data"};
  if (const OrderedJson* list = find_field(json, lists); list && list->is_array() && !find_field(json, k_prompt_keys)) {
    Fields wrapper(json, place, "a list");
    wrapper.take(lists);
    wrapper.finish();
    add(*list, place);
  } else if (json.is_array() && !is_conversation(json)) {
    for (size_t index = 0; index < json.size(); ++index) {
      LogPlace item = place;
      item.name = fmt::format("{}{} item {},", place.name, place.name.ends_with(',') ? "" : ",", index + 1);
      item.line = place.line > 0 ? place.line : static_cast<int>(index + 1);
      add_record(json[index], item);
    }
  } else if (is_message(json) && !find_field(json, {"prompt", "instruction", "question"}) &&
             !find_field(json, k_conversation_keys)) {
    add_to_transcript(json, place);
  } else {
    add_record(json, place);
  }
}

std::vector<Request> RecordReader::finish() {
  end_turn();
  return std::move(m_requests);
}

void RecordReader::add_record(const OrderedJson& record, const LogPlace& place) {
  end_turn();
  OrderedJson body = OrderedJson::object();
  MessageList messages;
  if (record.is_string()) {
    messages.add_text("user", trim(record.get_ref<const std::string&>()));
  } else if (record.is_array()) {
    add_messages(record, messages, place);
  } else {
    take_record(record, place, body, messages);
  }
  add_request(std::move(body), std::move(messages), place);
}

// Nothing marks where one conversation ends, so each of the user's messages starts a request.
void RecordReader::add_to_transcript(const OrderedJson& message, const LogPlace& place) {
  MessageList next;
  next.add(message, place);
  const bool is_system = next.has("system") || next.has("developer");
  if ((is_system || next.has("user")) && m_turn.has("user")) {
    end_turn();
    if (is_system) {
      m_system = {};
    }
  }
  if (!m_turn.has("user")) {
    m_turn_place = place;
  }
  (is_system ? m_system : m_turn).append(next);
}

void RecordReader::end_turn() {
  if (m_turn_place.name.empty()) {
    return;
  }
  MessageList messages = m_system;
  messages.append(std::exchange(m_turn, {}));
  add_request(OrderedJson::object(), std::move(messages), std::exchange(m_turn_place, {}));
}

void RecordReader::add_request(OrderedJson body, MessageList messages, const LogPlace& place) {
  check_interrupt();
  std::optional<Reply> expected = messages.take_answer();
  if (!messages.has("user")) {
    place.refuse("has nothing from the user to answer");
  }
  Request request{request_with(in_order(std::move(body), messages)).body, std::move(expected), std::max(place.line, 1)};
  if (request.body.size() > k_max_request_bytes) {
    place.refuse("has a request of over 4 MiB", "Shorten it, or put each prompt on a line of its own.");
  }
  m_bytes += request.body.size();
  if (m_requests.size() == k_max_requests || m_bytes > k_max_total_bytes) {
    place.refuse("is past the limit of a million requests or 512 MiB",
                 "Give a part of the log: a few hundred are plenty.");
  }
  if (const auto fault = server_refusal(request)) {
    place.refuse(fmt::format("would be refused by llama-server: {:.200}", *fault), "Correct or remove that request.");
  }
  m_requests.push_back(std::move(request));
}

} // namespace armdyno
