#include "device/transport/local_transport.hpp"

#include "util/paths.hpp"

#include <fcntl.h>

namespace armdyno {

fs::path local_work_dir() {
  return cache_dir() / "armdyno-device";
}

CommandResult LocalTransport::shell(const std::string& script, Seconds timeout) {
  return run_command({"/bin/sh", "-c", script}, timeout);
}

std::unique_ptr<Process> LocalTransport::start(const std::vector<std::string>& argv) {
  return std::make_unique<Process>(argv, std::vector{mark()});
}

std::string LocalTransport::stage(const fs::path& file) {
  open_file(file, O_RDONLY | O_NONBLOCK); // fails as it would for a phone
  return fs::absolute(file);
}

void LocalTransport::pull(const std::string& device_path, const fs::path& to) {
  copy_file_atomically(device_path, to);
}

std::string LocalTransport::work_dir() {
  const auto folder = local_work_dir();
  make_directories(folder);
  fs::permissions(folder, fs::perms::owner_all);
  return folder;
}

} // namespace armdyno
