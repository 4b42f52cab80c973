#pragma once

#include "device/builds.hpp"
#include "device/device.hpp"
#include "protocol/failure.hpp"
#include "protocol/messages.hpp"
#include "util/json.hpp"

namespace armdyno {

// Memory that is left for the device's own apps.
uint64_t memory_reserve_bytes(const DeviceFacts& facts);

// How long one step on a device may take before it counts as hung.
Seconds patience(const DeviceFacts& facts);

// Of a program on a device that ended by itself.
Failure failure_of_exit(int exit_code, std::string_view errors);

// The runner of one build, running on a device.
class RunnerProcess {
public:
  enum class Purpose { timing, profiling };

  RunnerProcess(Device device, const Build& build, Purpose purpose = Purpose::timing);

  // Throws TrialFailure if the runner refuses, crashes or hangs, and SystemError if the device is lost. After
  // either, it takes no more requests.
  template <typename Question> Question::Reply ask(const Question& question) {
    return exchange(Question::k_name, question);
  }

private:
  Json exchange(std::string_view name, Json question);
  [[noreturn]] void explain_silence();

  Device m_device;
  std::unique_ptr<Process> m_process;
  std::optional<int> m_pid; // on the device
};

} // namespace armdyno
