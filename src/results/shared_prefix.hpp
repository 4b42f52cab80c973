#pragma once

#include "util/json.hpp"
#include "util/ordered_json.hpp"

#include <array>
#include <string>

namespace armdyno {

// What all of the app's requests start with: its system prompt, tools and so on. Chat and ship/ start warm from it.
class SharedPrefix {
public:
  // From the run's workload, where it may be empty. Throws InputError if it is no chat request.
  explicit SharedPrefix(const std::string& text);

  bool empty() const { return m_body["messages"].empty() && m_body.value("tools", OrderedJson()).empty(); }
  // A chat request, to which messages can be added. The order of a tool's keys is part of the prompt.
  const OrderedJson& body() const { return m_body; }
  // Two requests, as JSON text, whose prompts differ right after the prefix.
  std::array<std::string, 2> diverging_requests() const;

private:
  OrderedJson m_body;
};

void add_message(OrderedJson& request, const char* role, const std::string& content);
std::string request_text(const OrderedJson& request);

} // namespace armdyno
