#include "device/transport/adb.hpp"

#include "util/paths.hpp"
#include "util/socket.hpp"
#include "util/text.hpp"

namespace armdyno {
namespace {

// tcp:HOST:PORT, tcp:PORT or a local socket.
std::string server_socket() {
  return environment("ADB_SERVER_SOCKET")
      .value_or(fmt::format("tcp:{}:{}", environment("ANDROID_ADB_SERVER_ADDRESS").value_or("localhost"),
                            environment("ANDROID_ADB_SERVER_PORT").value_or("5037")));
}

std::string host_of(const std::string& socket) {
  const size_t port = socket.rfind(':');
  const auto host = socket.starts_with("tcp:") && port > 4 ? socket.substr(4, port - 4) : "localhost";
  return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
}

} // namespace

bool is_wireless(std::string_view serial) {
  return serial.contains(":") || serial.contains("._adb");
}

std::optional<fs::path> find_adb() {
  auto adb = find_program("adb");
  for (const char* sdk : {"ANDROID_HOME", "ANDROID_SDK_ROOT"}) {
    if (const auto root = environment(sdk); !adb && root && fs::exists(*root + "/platform-tools/adb")) {
      adb = *root + "/platform-tools/adb";
    }
  }
  return adb;
}

fs::path require_adb() {
  const auto adb = find_adb();
  if (!adb) {
    throw SystemError("adb is not installed, so no phone can be reached",
                      "Install it with `sudo apt install adb`, or put Android's platform-tools folder on PATH.");
  }
  return *adb;
}

std::vector<AdbEntry> parse_adb_devices(std::string_view listing) {
  constexpr std::string_view no_serial = "(no serial number)";
  constexpr std::string_view id_key = "transport_id:";
  std::vector<AdbEntry> entries;
  bool started = false;
  for (const auto line : lines(listing)) {
    if (!started || line.starts_with('*')) {
      started = started || line.starts_with("List of devices attached");
      continue;
    }
    // A name that mDNS had to make unique has a space: "adb-R5C-x1 (2)._adb-tls-connect._tcp".
    const size_t service = line.find("._adb");
    const size_t end = line.starts_with(no_serial)
                           ? no_serial.size()
                           : line.find_first_of(" \t", service == std::string_view::npos ? 0 : service);
    const auto rest = words(line.substr(std::min(end, line.size())));
    if (end != 0 && !rest.empty()) {
      entries.push_back({std::string(line.substr(0, end)), std::string(rest[0] == "no" ? "no permissions" : rest[0]),
                         std::string(rest.back().starts_with(id_key) ? rest.back().substr(id_key.size()) : "")});
    }
  }
  return entries;
}

std::vector<AdbEntry> list_adb_devices() {
  const auto result = run_command({require_adb(), "devices", "-l"}, Seconds(60));
  if (result.exit_code != 0) {
    const auto host = remote_adb_host();
    throw SystemError(
        fmt::format("adb cannot list the phones: {}", result.timed_out ? "no answer" : trim(result.err)),
        host ? fmt::format("Start the server on {} with `adb start-server` and check the tunnel to it, or unset "
                           "ADB_SERVER_SOCKET and ANDROID_ADB_SERVER_ADDRESS.",
                           *host)
             : "Run `adb kill-server` and try again, or pass --device local to use this machine.");
  }
  return parse_adb_devices(result.out);
}

std::optional<SystemError> why_unreachable(const AdbEntry& entry) {
  const auto phone = "phone " + entry.serial;
  if (entry.state == "device") {
    return std::nullopt;
  }
  if (entry.state == "unauthorized" || entry.state == "authorizing") {
    return SystemError(phone + " is unauthorized: it has not allowed this computer",
                       "Unlock it and accept \"Allow USB debugging?\". If it does not ask, plug it in again.");
  }
  if (entry.state == "offline" || entry.state == "connecting") {
    return SystemError(phone + " is offline",
                       is_wireless(entry.serial)
                           ? fmt::format("Wake it and run `adb connect {0}`, or forget it with `adb "
                                         "disconnect {0}`.",
                                         shell_quote(entry.serial))
                           : "Plug it in again, or run `adb reconnect offline`.");
  }
  if (entry.state == "no permissions") {
    return SystemError(phone + " cannot be opened: this user has no permissions for its USB port",
                       "Run `sudo apt install android-sdk-platform-tools-common` and `sudo usermod -aG plugdev "
                       "$USER`, log in again, then plug the phone in again.");
  }
  return SystemError(fmt::format("{} is not running Android: its state is '{}'", phone, entry.state),
                     "Restart it normally, with USB debugging on.");
}

Fd connect_to_adb_server() {
  const auto socket = server_socket();
  if (socket.starts_with("tcp:")) {
    return connect_tcp(host_of(socket), socket.substr(socket.rfind(':') + 1));
  }
  const auto name = socket.substr(socket.find(':') + 1);
  return connect_unix(socket.starts_with("localabstract:") ? '\0' + name : name);
}

std::optional<std::string> remote_adb_host() {
  const auto host = host_of(server_socket());
  const bool here = host == "localhost" || host.starts_with("127.") || host == "::1";
  return here ? std::nullopt : std::optional(host);
}

} // namespace armdyno
