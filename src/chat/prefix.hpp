#pragma once

#include "util/json.hpp"
#include "workload/ordered_json.hpp"

#include <string>

namespace armdyno {

// What all of the app's requests start with: its system prompt, tools and so on. Chat starts with it too.
class SharedPrefix {
public:
  // From the run's workload, where it may be empty. Throws InputError if it is no chat request.
  explicit SharedPrefix(const std::string& text);

  bool empty() const { return m_body.size() == 1 && m_body["messages"].empty(); }
  // A chat request, to which messages can be added. The order of a tool's keys is part of the prompt.
  const OrderedJson& body() const { return m_body; }

private:
  OrderedJson m_body;
};

void add_message(OrderedJson& request, const char* role, const std::string& content);
std::string request_text(const OrderedJson& request);

} // namespace armdyno
