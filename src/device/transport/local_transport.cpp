#include "device/transport/local_transport.hpp"

#include "cache/folder.hpp"
#include "util/socket.hpp"

#include <fcntl.h>

namespace armdyno {

CommandResult LocalTransport::shell(const std::string& script, Seconds timeout) {
  return Process({"/bin/sh", "-c", script}, {}, Inherit::basics).finish(timeout);
}

std::unique_ptr<Process> LocalTransport::start(const std::vector<std::string>& argv) {
  return std::make_unique<Process>(argv, std::vector{mark()}, Inherit::basics);
}

Fd LocalTransport::connect(int device_port) {
  return connect_tcp("127.0.0.1", std::to_string(device_port));
}

std::string LocalTransport::stage(const fs::path& file) {
  open_file(file, O_RDONLY | O_NONBLOCK); // fails as it would for a phone
  return fs::absolute(file);
}

void LocalTransport::pull(const std::string& device_path, const fs::path& to) {
  copy_file_atomically(device_path, to);
}

std::string LocalTransport::work_dir() {
  auto folder = work_dir_path();
  make_directories(folder);
  fs::permissions(folder, fs::perms::owner_all);
  return folder;
}

std::string LocalTransport::work_dir_path() const {
  return cache_dir() / "armdyno-device";
}

} // namespace armdyno
