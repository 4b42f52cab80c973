#pragma once

#include "device/device.hpp"

#include <memory>

namespace armdyno {

// Sole use of a device for measuring. Construction waits for any other armdyno run on it, from any computer, and
// asks a phone to stay awake, with a note if it will not: DeviceState::awake is what counts. Every change is put
// back when the lease ends, or failing that on the next connection.
class DeviceLease {
public:
  explicit DeviceLease(Device device);
  ~DeviceLease();

  // Saves the script `undo` on the device, then runs the script `apply`. Returns whether that succeeded.
  bool change(const std::string& apply, const std::string& undo);

private:
  struct Held;
  std::unique_ptr<Held> m_held;
};

// Shell text that runs the undo scripts which a dead run left in `work_dir`. It does nothing during a lease.
std::string recovery_script(const std::string& work_dir);

// In work_dir(). A lease is an exclusive lock on it.
constexpr const char* k_lease_lock = "/lease.lock";

} // namespace armdyno
