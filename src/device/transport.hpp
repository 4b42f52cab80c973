#pragma once

#include "util/process.hpp"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace armdyno {

// File contents by absolute path on the device.
using DeviceFiles = std::map<std::string, std::string>;

// The only code that differs between this machine and a phone. A lost device is a SystemError; a command
// that merely fails is a result.
class Transport {
public:
  virtual ~Transport() = default;

  // adb's serial, or "local".
  virtual std::string serial() const = 0;

  // Runs a script in the device's shell, with no input. The caller quotes (util/text.hpp).
  virtual CommandResult shell(const std::string& script, Seconds timeout = Seconds(30)) = 0;

  // Reads small text files in one round trip. Patterns are our own shell globs; unreadable files are left out.
  virtual DeviceFiles read_files(const std::vector<std::string>& patterns) = 0;

  // Starts a program with its streams piped. It should exit when its input ends, since nothing else is sure
  // to reach it. If it ends unexpectedly, call check_connected() to tell a crash from a pulled cable.
  virtual std::unique_ptr<Process> start(const std::vector<std::string>& argv) = 0;
  virtual void check_connected() = 0;

  // Makes a file available on the device and returns its path there. An executable stays one. Content that is
  // already there is not sent again. Throws DeviceFull if there is no room.
  virtual std::string stage(const fs::path& file) = 0;
  virtual void pull(const std::string& device_path, const fs::path& to) = 0;

  // An existing folder on the device that is ours to write in.
  virtual std::string work_dir() = 0;
};

} // namespace armdyno
