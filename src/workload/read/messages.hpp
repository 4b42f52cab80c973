#pragma once

#include "workload/read/fields.hpp"
#include "workload/reply.hpp"

namespace armdyno {

// Whether this is a message, or one of the Responses API's items, which have a type in place of a role.
bool is_message(const OrderedJson& json);

// Gathers messages of any vendor's form, in OpenAI's. What it cannot read is an InputError.
class MessageList {
public:
  void add_text(std::string_view role, std::string_view text);
  void add(const OrderedJson& message, const LogPlace& place);
  // An answer as a data set or a log gives it: text, a message or a whole response.
  void add_answer(const OrderedJson& answer, const LogPlace& place);
  void append(const MessageList& more);

  // Removes the assistant's messages at the end, and returns them as one.
  std::optional<Reply> take_answer();
  bool has(std::string_view role) const;
  const OrderedJson& json() const { return m_messages; }

private:
  struct Draft;

  void add_content(Fields& message, Draft& draft);
  void add_part(const OrderedJson& json, const LogPlace& place, Draft& draft);
  void add_tool_result(Fields& result);
  void commit(const Draft& draft);

  OrderedJson m_messages = OrderedJson::array();
};

} // namespace armdyno
