#include "workload/request.hpp"

#include "util/json.hpp"

namespace armdyno {

ARMDYNO_DEFINE_JSON(Request, body, expected, line)

OrderedJson body_of(const Request& request) {
  return OrderedJson::parse(request.body);
}

Request request_with(const OrderedJson& body) {
  return {body.dump(-1, ' ', false, OrderedJson::error_handler_t::replace)};
}

Request user_request(std::string_view text) {
  const OrderedJson message{{"role", "user"}, {"content", text}};
  return request_with({{"messages", OrderedJson::array({message})}});
}

std::string request_body(const Request& request, const Json& changes) {
  OrderedJson body = body_of(request);
  if (!changes.empty()) {
    body.merge_patch(OrderedJson(changes));
  }
  return request_with(body).body;
}

std::optional<int> max_tokens(const Request& request) {
  const int limit = body_of(request).value("max_tokens", 0);
  return limit > 0 ? std::optional(limit) : std::nullopt;
}

std::string last_message(const Request& request) {
  return parse_reply(Json(body_of(request).at("messages").back())).text;
}

} // namespace armdyno
