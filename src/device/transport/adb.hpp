#pragma once

#include "util/error.hpp"
#include "util/process.hpp"

// The adb client, and the phones that its server lists. adb's own variables choose the server.
namespace armdyno {

struct AdbEntry {
  std::string serial;
  std::string state; // "device" when it can be used
  std::string transport_id;
};

bool is_wireless(std::string_view serial);

// On PATH, or in the Android SDK.
std::optional<fs::path> find_adb();
// The same, but throws SystemError with the remedy.
fs::path require_adb();

std::vector<AdbEntry> parse_adb_devices(std::string_view listing);
std::vector<AdbEntry> list_adb_devices();

// Empty if the phone can be used.
std::optional<SystemError> why_unreachable(const AdbEntry& entry);

// Empty if it does not listen.
Fd connect_to_adb_server();

// The adb server's host, if that is another machine.
std::optional<std::string> remote_adb_host();

} // namespace armdyno
