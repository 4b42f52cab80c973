#include "results/shared_prefix.hpp"

#include "util/error.hpp"

namespace armdyno {

SharedPrefix::SharedPrefix(const std::string& text) : m_body{{"messages", OrderedJson::array()}} {
  if (text.empty()) {
    return;
  }
  if (const Json checked = parse_json(text, "the run's shared_prefix");
      !checked.contains("messages") || !checked["messages"].is_array()) {
    throw InputError("the run's shared_prefix has no list of messages", "Repeat the run's `armdyno tune` command.");
  }
  // Only what shapes the prompt, so that an edited run cannot set the server's other options.
  const OrderedJson given = OrderedJson::parse(text);
  for (const char* key : {"messages", "tools", "chat_template_kwargs", "reasoning_effort"}) {
    if (given.contains(key)) {
      m_body[key] = given[key];
    }
  }
}

std::array<std::string, 2> SharedPrefix::diverging_requests() const {
  const auto ending_in = [&](const char* message) {
    OrderedJson request = m_body;
    add_message(request, "user", message);
    return request_text(request);
  };
  return {ending_in("A"), ending_in("0")};
}

void add_message(OrderedJson& request, const char* role, const std::string& content) {
  request["messages"].push_back({{"role", role}, {"content", content}});
}

std::string request_text(const OrderedJson& request) {
  return request.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

} // namespace armdyno
