#include "util/socket.hpp"

#include <cstddef>
#include <memory>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace armdyno {
namespace {

Fd connect_to(const sockaddr* address, socklen_t size) {
  Fd fd(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 30};
  for (const int direction : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(fd.get(), SOL_SOCKET, direction, &patience, sizeof patience);
  }
  return connect(fd.get(), address, size) == 0 ? std::move(fd) : Fd();
}

} // namespace

Fd connect_tcp(const std::string& host, const std::string& port) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &wanted, &found) != 0) {
    return Fd();
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> guard(found, freeaddrinfo);
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (Fd fd = connect_to(each->ai_addr, each->ai_addrlen)) {
      const int on = 1;
      setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      return fd;
    }
  }
  return Fd();
}

Fd connect_unix(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = path.copy(address.sun_path, sizeof address.sun_path);
  return connect_to(reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + length);
}

std::string receive_bytes(const Fd& socket, size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(std::max<ssize_t>(recv(socket.get(), bytes.data(), count, MSG_WAITALL), 0));
  return bytes;
}

} // namespace armdyno
