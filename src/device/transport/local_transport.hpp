#pragma once

#include "device/transport/transport.hpp"

namespace armdyno {

// This machine. Files are used where they are, and its work folder is in the cache.
class LocalTransport final : public Transport {
public:
  std::string serial() const override { return "local"; }
  bool is_this_machine() const override { return true; }
  CommandResult shell(const std::string& script, Seconds timeout) override;
  std::unique_ptr<Process> start(const std::vector<std::string>& argv) override;
  void check_connected() override {}
  Fd connect(int device_port) override;
  int forward(int /*local_port*/, int device_port, Lifetime /*lifetime*/) override { return device_port; }
  void remove_forwards(int /*device_port*/) override {}
  std::string stage(const fs::path& file) override;
  void pull(const std::string& device_path, const fs::path& to) override;
  std::string work_dir() override;
  std::string work_dir_path() const override;
};

} // namespace armdyno
