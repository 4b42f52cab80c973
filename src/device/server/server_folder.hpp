#pragma once

#include "device/transport/transport.hpp"

namespace armdyno {

struct ServerState {
  std::optional<int> port; // on the device, once the model is loaded
  std::optional<int> pid;
  std::optional<int> exit_code; // unless it runs, or was stopped
  bool low_memory = false;      // our guard ended it
  std::string key;              // empty once it has been stopped
  std::string log;

  bool has_ended() const { return exit_code || key.empty(); }
};

// A server's private folder on the device: its key, site, log and process id. See supervise.sh.
class ServerFolder {
public:
  // One that does not exist yet.
  explicit ServerFolder(std::shared_ptr<Transport> transport, std::string id = random_hex(8));

  // With a new random key, which is made on the device so that it is never on a command line.
  void create(const std::map<std::string, std::string>& site, uint64_t memory_floor_bytes) const;

  // The detached servers that are running, by identity. Removes the folders of dead servers of either kind.
  static std::multimap<std::string, ServerFolder> find_detached(const std::shared_ptr<Transport>& transport);

  // Both add the key and the site to `server`'s arguments. An attached one lasts until the result's input ends.
  std::unique_ptr<Process> start_attached(const std::vector<std::string>& server) const;
  void start_detached(const std::vector<std::string>& server, const std::string& identity) const;

  ServerState state() const;
  // The text of its /proc/PID/status; empty once it has ended.
  std::string process_status() const;
  // Ends the server if it runs, waits for that, and removes the folder.
  void remove() const;

  const std::string& id() const { return m_id; }
  std::string key_path() const { return m_path + "/key"; }

private:
  void run(const std::string& script, std::string_view input = {}) const;
  std::vector<std::string> command(const std::string& mode, const std::vector<std::string>& server) const;

  std::shared_ptr<Transport> m_transport;
  std::string m_id;
  std::string m_path;
};

} // namespace armdyno
