#pragma once

#include "device/transport/transport.hpp"
#include "util/error.hpp"

#include <mutex>
#include <set>

namespace armdyno {

// A phone, through the adb client. Safe from any thread.
class AdbTransport final : public Transport {
public:
  // A transport id chooses the phone where its serial cannot, being absent or shared.
  explicit AdbTransport(std::string serial, std::optional<std::string> transport_id = {});
  ~AdbTransport() override;

  std::string serial() const override { return m_serial; }
  bool is_this_machine() const override { return false; }
  CommandResult shell(const std::string& script, Seconds timeout = Seconds(30)) override;
  std::unique_ptr<Process> start(const std::vector<std::string>& argv) override;
  void check_connected() override;
  Fd connect(int device_port) override;
  int forward(int local_port, int device_port, Lifetime lifetime) override;
  void remove_forwards(int device_port) override;
  std::string stage(const fs::path& file) override;
  void pull(const std::string& device_path, const fs::path& to) override;
  std::string work_dir() override;
  std::string work_dir_path() const override { return "/data/local/tmp/armdyno"; }

private:
  std::vector<std::string> adb(const std::vector<std::string>& arguments) const;
  fs::path forward_note(int device_port) const;
  SystemError lost(std::string_view detail) const;
  // Waits for a process that works through `bytes`, showing its `position` and giving up when that stops growing.
  // Both of its streams end up in `out`.
  CommandResult follow(Process& process, const std::string& label, uint64_t bytes,
                       const std::function<uint64_t()>& position);
  CommandResult hash_on_phone(const std::string& device_path, const std::string& label, uint64_t bytes);
  uint64_t size_of(const std::string& device_path);
  bool is_intact(const std::string& device_path, const std::string& digest, uint64_t bytes);
  void push(const fs::path& file, const std::string& digest, const std::string& target);

  std::string m_serial;
  std::optional<std::string> m_transport_id;
  std::vector<std::string> m_adb;
  std::mutex m_mutex;
  bool m_has_work_dir = false;
  std::set<std::string> m_intact; // paths whose hash this process has seen
  std::vector<std::unique_ptr<Process>> m_forward_removers;
};

} // namespace armdyno
