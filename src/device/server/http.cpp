// Not through libcurl, whose 7.88 cannot use a socket that is already connected.

#include "device/server/http.hpp"

#include "util/error.hpp"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include <array>
#include <poll.h>
#include <unistd.h>

namespace armdyno {
namespace {

namespace http = boost::beast::http;

constexpr int k_poll_ms = 100;

std::string request_bytes(const ServerRequest& request) {
  const auto body = request.json.value_or("");
  return fmt::format("{} {} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {}\r\nConnection: close\r\n"
                     "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
                     request.json ? "POST" : "GET", request.path, request.key, body.size(), body);
}

} // namespace

std::optional<std::string> exchange_http(const Fd& socket, const ServerRequest& request,
                                         const std::function<bool(std::string_view)>& receive) {
  try {
    write_all(socket, request_bytes(request), "the request");
  } catch (const SystemError& error) {
    return error.what();
  }
  http::response_parser<http::string_body> parser;
  parser.eager(true);
  parser.body_limit(UINT64_MAX);
  std::string unparsed;
  std::array<char, 1U << 16U> buffer;
  do {
    if (pollfd readable{socket.get(), POLLIN, 0}; poll(&readable, 1, k_poll_ms) > 0) {
      const ssize_t count = read(socket.get(), buffer.data(), buffer.size());
      if (count <= 0) {
        return "its reply broke off";
      }
      unparsed.append(buffer.data(), count);
      boost::beast::error_code error;
      unparsed.erase(0, parser.put(boost::asio::buffer(unparsed), error));
      if (error && error != http::error::need_more) {
        return error.message();
      }
    }
  } while (receive(std::exchange(parser.get().body(), {})) && !parser.is_done());
  return std::nullopt;
}

} // namespace armdyno
