#pragma once

#include "util/file.hpp"

#include <functional>

namespace armdyno {

struct ServerRequest {
  std::string path;
  std::string key;
  std::optional<std::string> json; // POSTed; without it the request is a GET
};

// Makes the request over a connected socket. Gives `receive` the response's body in pieces, and an empty piece at
// least ten times a second, until that returns false. Returns why the transfer failed, if it did.
std::optional<std::string> exchange_http(const Fd& socket, const ServerRequest& request,
                                         const std::function<bool(std::string_view)>& receive);

} // namespace armdyno
