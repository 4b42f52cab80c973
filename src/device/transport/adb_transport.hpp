#pragma once

#include "device/transport/transport.hpp"
#include "util/error.hpp"

#include <mutex>

namespace armdyno {

constexpr const char* k_phone_work_dir = "/data/local/tmp/armdyno";

// A phone, through the adb client. Safe from any thread.
class AdbTransport final : public Transport {
public:
  // A transport id chooses the phone where its serial cannot, being absent or shared.
  explicit AdbTransport(std::string serial, const std::optional<std::string>& transport_id = {});

  std::string serial() const override { return m_serial; }
  CommandResult shell(const std::string& script, Seconds timeout = Seconds(30)) override;
  std::unique_ptr<Process> start(const std::vector<std::string>& argv) override;
  void check_connected() override;
  PortForward forward(int local_port, const std::string& address) override;
  void remove_forwards(const std::string& address) override;
  std::string stage(const fs::path& file) override;
  void pull(const std::string& device_path, const fs::path& to) override;
  std::string work_dir() override;

private:
  std::vector<std::string> adb(const std::vector<std::string>& arguments) const;
  SystemError lost(std::string_view detail) const;
  // Waits for a process that works through `bytes`, showing its `position` and giving up when that stops growing.
  // Both of its streams end up in `out`.
  CommandResult follow(Process& process, const std::string& label, uint64_t bytes,
                       const std::function<uint64_t()>& position);
  CommandResult hash_on_phone(const std::string& device_path, const std::string& label, uint64_t bytes);
  uint64_t size_of(const std::string& device_path);
  void push(const fs::path& file, const std::string& digest, const std::string& target);

  std::string m_serial;
  std::vector<std::string> m_adb;
  std::mutex m_mutex;
  bool m_has_work_dir = false;
};

} // namespace armdyno
