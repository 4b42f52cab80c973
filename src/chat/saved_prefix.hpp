#pragma once

#include "device/server/device_server.hpp"
#include "results/shared_prefix.hpp"

namespace armdyno {

// The model's state after the shared prefix, kept on the device between launches. llama.cpp restores any state of the
// right shape, so this one is found by all that went into it, and named after its own hash.
class SavedPrefix {
public:
  // `identity` covers the model, the build, the settings and the prefix.
  SavedPrefix(Device device, const std::string& identity);

  // For the server that is to use it.
  std::vector<std::string> server_arguments() const { return {"--slot-save-path", m_folder}; }

  // Restores the state, or has the server read the prefix and saves that. What fails only costs time, with a note.
  void warm_up(DeviceServer& server, const SharedPrefix& prefix) const;

private:
  bool restore(DeviceServer& server, const std::string& key) const;
  void save(DeviceServer& server, const std::string& key) const;
  CommandResult in_folder(const std::string& script) const;

  Device m_device;
  std::string m_folder;
};

} // namespace armdyno
