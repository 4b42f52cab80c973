#include "device/server/events.hpp"

#include <utility>

namespace armdyno {
namespace {

constexpr const char* k_try_again = "Send the request again, or run the command afresh.";

Json parse_event(std::string_view line) {
  try {
    Json event = parse_json(line, "it");
    if (event.contains("error")) {
      throw RequestRefused(event["error"]);
    }
    return event;
  } catch (const RequestRefused&) {
    throw;
  } catch (const std::exception& error) {
    throw senseless_reply(error);
  }
}

} // namespace

RequestRefused::RequestRefused(Json refusal)
    : SystemError("the server failed: " + refusal.value("message", "it gave no reason"), k_try_again),
      error(std::move(refusal)) {}

SystemError senseless_reply(const std::exception& cause) {
  return {fmt::format("the server's reply makes no sense: {}", cause.what()), k_try_again};
}

std::vector<Json> EventParser::feed(std::string_view bytes) {
  constexpr std::string_view prefix = "data: ";
  std::vector<Json> events;
  for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
    const std::string whole = std::exchange(m_pending, {}).append(bytes.substr(0, end));
    const auto line = std::string_view(whole).substr(whole.starts_with(prefix) ? prefix.size() : 0);
    if (line.starts_with('{')) {
      events.push_back(parse_event(line));
    }
  }
  m_pending += bytes;
  return events;
}

} // namespace armdyno
