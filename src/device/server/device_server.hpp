#pragma once

#include "device/builds.hpp"
#include "device/device.hpp"
#include "device/server/events.hpp"
#include "device/server/server_folder.hpp"

#include <mutex>

namespace armdyno {

struct ServerRequest;

struct ServerOptions {
  std::string model;                  // from stage()
  std::vector<std::string> arguments; // llama-server's, apart from the model, its address and its key
  Lifetime lifetime = Lifetime::attached;
  int port = 0;                            // on the device; 0 takes a free one
  std::string identity;                    // of a detached server, for ServerFolder::find_detached
  std::map<std::string, std::string> site; // files to serve, by name; all but index.html need the key
  Seconds expected_load{5};                // for the progress line
};

// The server is gone, and the device is not.
struct ServerEnded : SystemError {
  enum class Reason {
    stopped,    // by `armdyno chat --stop`
    low_memory, // by our guard: see memory_floor_bytes
    killed,     // by SIGKILL, as from the kernel when memory has run out
    failed,     // by itself: see the exit code and the log
  };

  ServerEnded(const DeviceFacts& facts, ServerState last_state);

  Reason reason;
  ServerState state;
};

struct PortTaken : InputError {
  using InputError::InputError;
};

// Stock llama-server on a device, ready to answer, on loopback and behind a random key. Whatever waits here throws
// ServerEnded once the server is gone, and another SystemError if the device is lost.
class DeviceServer {
public:
  // Starts one and waits until it has loaded. An attached one ends with this object, or with this process however
  // that ends. Throws PortTaken.
  DeviceServer(Device device, const Build& build, const ServerOptions& options);
  // Joins a detached one.
  DeviceServer(Device device, ServerFolder running);
  ~DeviceServer();
  DeviceServer(const DeviceServer&) = delete;
  DeviceServer& operator=(const DeviceServer&) = delete;

  struct Listener {
    std::function<void(const Json&)> on_event; // each event of a stream, as it arrives
    std::function<bool()> keep_waiting;        // asked at least ten times a second; false abandons the request
  };
  // Both return the reply, which for a stream is its last event, or null if it was abandoned. They throw
  // RequestRefused. `path` is as in "/v1/chat/completions". `body` is JSON text, since Json sorts keys, whose order
  // in a tool is part of the prompt. Several threads may call them at once.
  Json post(const std::string& path, const std::string& body, const Listener& listener = {});
  Json get(const std::string& path);

  // Cheap enough to call often.
  void check_alive();

  // One round trip each, and empty once the server has ended.
  std::optional<uint64_t> memory_bytes() const;      // VmRSS
  std::optional<uint64_t> peak_memory_bytes() const; // VmHWM

  // As it was once the model had loaded: the port, the key, the process id and the log.
  const ServerState& loaded() const { return m_loaded; }
  const ServerFolder& folder() const { return m_folder; }

private:
  void wait_until_loaded(Seconds expected);
  bool supervisor_ended();
  Json send(const ServerRequest& request, const Listener& listener);
  [[noreturn]] void explain_failure(const std::string& symptom) const;
  void stop() noexcept;

  Device m_device;
  ServerFolder m_folder;
  std::unique_ptr<Process> m_supervisor; // if attached
  ServerState m_loaded;
  std::mutex m_checking;
  Stopwatch m_since_check;
};

} // namespace armdyno
