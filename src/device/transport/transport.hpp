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

// Whether something ends with this process, however that ends, or outlives it.
enum class Lifetime { attached, detached };

// The only code that differs between this machine and a phone. A lost device is a SystemError; a command
// that merely fails is a result.
class Transport {
public:
  virtual ~Transport() = default;

  // adb's serial, or "local".
  virtual std::string serial() const = 0;
  // Then its paths, ports and process ids are our own. This says nothing about Android: see DeviceFacts.
  virtual bool is_this_machine() const = 0;

  // Runs a script in the device's shell, with no input. The caller quotes (util/text.hpp).
  virtual CommandResult shell(const std::string& script, Seconds timeout = Seconds(30)) = 0;

  // Reads small text files in one round trip. Patterns are our own shell globs; unreadable files are left out.
  virtual DeviceFiles read_files(const std::vector<std::string>& patterns) { return probe(patterns, {}); }
  // The same, and in that round trip each script's output, under the absolute path that is its key.
  DeviceFiles probe(const std::vector<std::string>& patterns, const std::map<std::string, std::string>& scripts);

  // Starts a program with its streams piped. It should exit when its input ends, since nothing else is sure
  // to reach it. If it ends unexpectedly, call check_connected() to tell a crash from a pulled cable. Neither it nor
  // a script gets our environment's secrets and settings: put `env NAME=value` before it.
  virtual std::unique_ptr<Process> start(const std::vector<std::string>& argv) = 0;
  virtual void check_connected() = 0;

  // Starts a program that outlives us and the connection, and returns its process id. Its output is dropped.
  // `armdyno clean` leaves the device alone while the program runs.
  int start_detached(const std::vector<std::string>& argv);

  // A socket to a loopback port of the device, also behind another computer's adb. Empty if nothing listens there.
  virtual Fd connect(int device_port) = 0;

  // For other programs: returns a loopback port on this machine that leads to `device_port`: `local_port`, or any if
  // that is 0. Throws InputError if it is taken. This machine needs no forward, so there the result is `device_port`.
  virtual int forward(int local_port, int device_port, Lifetime lifetime) = 0;
  // Those that this run or an earlier one made detached.
  virtual void remove_forwards(int device_port) = 0;

  // Makes a file available on the device and returns its path there. An executable stays one. Content that is
  // already there is checked, and sent again only if it is damaged. Throws DeviceFull if there is no room.
  virtual std::string stage(const fs::path& file) = 0;
  virtual void pull(const std::string& device_path, const fs::path& to) = 0;

  // An existing folder on the device that is ours to write in.
  virtual std::string work_dir() = 0;
  // Where that is, without making it.
  virtual std::string work_dir_path() const = 0;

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
