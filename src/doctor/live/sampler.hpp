#pragma once

#include "device/device.hpp"
#include "doctor/app.hpp"
#include "doctor/live/process_snapshot.hpp"

// Gathers evidence from a device. Changes nothing on it.
namespace armdyno::doctor {

// As in com.example.app.
bool is_package_name(std::string_view text);

// The installed APKs of a package, splits included. Empty if it is not installed.
std::optional<App> pull_package(const Device& device, const std::string& package);
// The busiest of its processes. Empty if it is not running.
std::optional<int> find_process(const Device& device, const std::string& package);

// Over a few seconds. Throws InputError if there is no such process, or it ends too soon.
std::vector<ProcessSnapshot> sample_process(const Device& device, int pid);
// Waits a little for a process to stop working. Returns whether it did.
bool wait_until_idle(const Device& device, int pid);

struct ProcessIdentity {
  std::string package; // empty unless it is an Android app
  ProcessFiles files;
};
ProcessIdentity identify_process(const Device& device, int pid);

// The program and libraries that a process has loaded, apart from the system's.
App inspect_loaded_code(const Device& device, const ProcessFiles& files);

} // namespace armdyno::doctor
