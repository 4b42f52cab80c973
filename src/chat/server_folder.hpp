#pragma once

#include "device/transport/transport.hpp"

namespace armdyno {

struct ServerState {
  std::optional<int> port;      // on the device, once the model is loaded
  std::optional<int> exit_code; // if the server ended by itself
  std::string key;              // empty once it has been stopped
  std::string log;

  bool has_ended() const { return exit_code || key.empty(); }
};

// A server's private folder on the device: its key, page, log and process id. See supervise.sh.
class ServerFolder {
public:
  // With a new random key, which is made on the device so that it is never on a command line. `about` is JSON
  // for the page. A detached server has an `identity`, by which a later armdyno knows what it serves.
  static ServerFolder create(std::shared_ptr<Transport> transport, const std::string& about,
                             const std::optional<std::string>& identity);

  // The detached servers that are running, by identity. Removes the folders of dead servers of either kind.
  static std::multimap<std::string, ServerFolder> find_detached(const std::shared_ptr<Transport>& transport);

  // Both add the key and the page to `server`'s arguments. An attached one lasts until the result's input ends.
  std::unique_ptr<Process> start_attached(const std::vector<std::string>& server) const;
  void start_detached(const std::vector<std::string>& server) const;

  ServerState state() const;
  std::optional<uint64_t> memory_bytes() const;
  // Ends the server if it runs, waits for that, and removes the folder.
  void remove() const;

  const std::string& id() const { return m_id; }
  std::string key_path() const { return m_path + "/key"; }

private:
  ServerFolder(std::shared_ptr<Transport> transport, std::string id);
  std::vector<std::string> command(const std::string& mode, const std::vector<std::string>& server) const;

  std::shared_ptr<Transport> m_transport;
  std::string m_id;
  std::string m_path;
};

} // namespace armdyno
