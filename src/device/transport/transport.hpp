#pragma once

#include "util/hash.hpp"
#include "util/process.hpp"

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace armdyno {

// File contents by absolute path on the device.
using DeviceFiles = std::map<std::string, std::string>;

// A loopback port on this machine that leads to the device. Removed with this guard, unless released.
class PortForward {
public:
  explicit PortForward(int port, std::function<void()> remove = {}) : m_port(port), m_remove(std::move(remove)) {}
  PortForward(PortForward&& other) noexcept : m_port(other.m_port), m_remove(std::exchange(other.m_remove, {})) {}
  ~PortForward();

  int port() const { return m_port; }
  void release() { m_remove = {}; }

private:
  int m_port;
  std::function<void()> m_remove;
};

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
  virtual DeviceFiles read_files(const std::vector<std::string>& patterns) { return probe(patterns, {}); }
  // The same, and in that round trip each script's output, under the absolute path that is its key.
  DeviceFiles probe(const std::vector<std::string>& patterns, const std::map<std::string, std::string>& scripts);

  // Starts a program with its streams piped. It should exit when its input ends, since nothing else is sure
  // to reach it. If it ends unexpectedly, call check_connected() to tell a crash from a pulled cable.
  virtual std::unique_ptr<Process> start(const std::vector<std::string>& argv) = 0;
  virtual void check_connected() = 0;

  // Starts a program that outlives us and the connection, and returns its process id. Its output goes to `log`
  // on the device. `secrets` are one-line environment variables that never appear on a command line.
  // `armdyno clean` leaves the device alone while the program runs.
  int start_detached(const std::vector<std::string>& argv, const std::string& log,
                     const std::map<std::string, std::string>& secrets = {});

  // Leads `local_port`, or any free port if that is 0, to `address` on the device: "tcp:PORT",
  // "localabstract:NAME" or "localfilesystem:PATH". Throws InputError if the port is taken. This machine needs
  // no forward, so there `address` must be "tcp:PORT" and the result is that port.
  virtual PortForward forward(int local_port, const std::string& address);
  // Removes every forward to `address`, such as one that an earlier run released.
  virtual void remove_forwards(const std::string& /*address*/) {}

  // Makes a file available on the device and returns its path there. An executable stays one. Content that is
  // already there is not sent again. Throws DeviceFull if there is no room.
  virtual std::string stage(const fs::path& file) = 0;
  virtual void pull(const std::string& device_path, const fs::path& to) = 0;

  // An existing folder on the device that is ours to write in.
  virtual std::string work_dir() = 0;

  // NAME=value, in the environment of every program from start(). By it a lease finds those of a run that died.
  const std::string& mark() const { return m_mark; }
  static constexpr const char* k_no_mark = "ARMDYNO_RUN=";

private:
  std::string m_mark = k_no_mark + random_hex(8);
};

// What Transport::probe makes of the device's reply: each file follows a line "==> PATH <==".
DeviceFiles parse_probe(std::string_view reply);

// Shell text that takes a lock on descriptor `fd` without waiting, or fails. It lasts while that stays open.
enum class LockKind { shared, exclusive };
std::string lock_script(int fd, const std::string& path, LockKind kind);

// In work_dir(). Detached programs hold a shared lock on it.
constexpr const char* k_in_use_lock = "/in-use.lock";

} // namespace armdyno
