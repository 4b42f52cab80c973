#pragma once

#include "util/file.hpp"

namespace armdyno {

// A connected stream socket, or an empty Fd if nothing listens there.
Fd connect_tcp(const std::string& host, const std::string& port);
// An abstract socket's name starts with a zero byte.
Fd connect_unix(const std::string& path);

// Fewer than `count` bytes if the other end closes, or is silent for half a minute.
std::string receive_bytes(const Fd& socket, size_t count);

} // namespace armdyno
