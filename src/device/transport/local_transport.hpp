#pragma once

#include "device/transport/transport.hpp"

namespace armdyno {

// This machine. Files are used where they are, and its work folder is in the cache.
class LocalTransport final : public Transport {
public:
  std::string serial() const override { return "local"; }
  CommandResult shell(const std::string& script, Seconds timeout) override;
  std::unique_ptr<Process> start(const std::vector<std::string>& argv) override;
  void check_connected() override {}
  std::string stage(const fs::path& file) override;
  void pull(const std::string& device_path, const fs::path& to) override;
  std::string work_dir() override;
};

// LocalTransport::work_dir(), which may not exist yet.
fs::path local_work_dir();

} // namespace armdyno
