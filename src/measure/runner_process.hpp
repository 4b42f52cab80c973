#pragma once

#include "device/builds.hpp"
#include "device/device.hpp"
#include "protocol/settings.hpp"

namespace armdyno {

// One candidate cannot be measured, though the device is fine. what() becomes the trial's status.
struct TrialFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Memory that is left for the device's own apps.
uint64_t memory_reserve_bytes(const DeviceFacts& facts);

// The runner of one build, running on a device.
class RunnerProcess {
public:
  enum class Purpose { timing, profiling };

  RunnerProcess(Device device, const Build& build, Purpose purpose = Purpose::timing);

  // Throws TrialFailure if the runner refuses, crashes or hangs, and SystemError if the device is lost. After
  // either, it takes no more requests.
  Json ask(const Json& request);
  // Loads the model at this path on the device, once. The reply has `load_ms` and `log`.
  Json load(const std::string& model, const Settings& settings);

private:
  [[noreturn]] void explain_silence();

  Device m_device;
  std::unique_ptr<Process> m_process;
  std::optional<int> m_pid; // on the device
};

} // namespace armdyno
