#pragma once

#include "util/error.hpp"
#include "util/interrupt.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace armdyno {

// A failure that may pass: a lost connection, a busy or broken server.
struct TransientError : SystemError {
  explicit TransientError(const std::string& cause, std::optional<Seconds> asked_wait = std::nullopt)
      : SystemError(cause, "Check the connection and any proxy, and run it again: downloads go on where they stopped."),
        wait(asked_wait) {}

  std::optional<Seconds> wait; // if the server said how long
};

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers; // by lower-case name
  std::string redirect;                       // an absolute URL, if this is a redirect

  // Empty if it is absent.
  std::string header(const std::string& name) const;
};

using BodyReceiver = std::function<void(const HttpResponse& response, std::string_view bytes)>;

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  BodyReceiver receive;           // gets the body of a 2xx reply, and may throw; without it, the request is a HEAD
  std::optional<Seconds> timeout; // for the whole of it
};

// Keeps connections open between requests. Follows no redirect, so that the caller decides who gets which header.
class HttpClient {
public:
  // A request fails if nothing arrives for `stall_limit`.
  explicit HttpClient(Seconds stall_limit);

  // Throws TransientError, or SystemError for what repeating will not cure. Messages name the host alone, as
  // the rest of a URL may be a secret.
  HttpResponse send(const HttpRequest& request);

private:
  std::unique_ptr<void, void (*)(void*)> m_curl;
};

// "scheme://host:port", or empty if `url` is not one.
std::string url_origin(const std::string& url);
std::string url_encode(std::string_view text);
std::string url_decode(std::string_view text);

} // namespace armdyno
