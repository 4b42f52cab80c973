// AdbTransport's ways to a port on the phone.

#include "cache/folder.hpp"
#include "device/transport/adb.hpp"
#include "device/transport/adb_transport.hpp"
#include "util/socket.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

std::string tcp(int port) {
  return fmt::format("tcp:{}", port);
}

// One step of the adb server's protocol, as its OVERVIEW.TXT gives it.
bool ask_for(const Fd& server, const std::string& service) {
  write_all(server, fmt::format("{:04x}{}", service.size(), service), "to the adb server");
  return receive_bytes(server, 4) == "OKAY";
}

} // namespace

Fd AdbTransport::connect(int device_port) {
  Fd server = connect_to_adb_server();
  const auto phone = m_transport_id ? "host:transport-id:" + *m_transport_id : "host:transport:" + m_serial;
  if (!server || !ask_for(server, phone)) {
    throw lost("");
  }
  return ask_for(server, tcp(device_port)) ? std::move(server) : Fd();
}

// adb lists forwards by a serial that phones may share or lack, so we note which is this phone's.
fs::path AdbTransport::forward_note(int device_port) const {
  return cache_folder("forwards") / sha256(m_serial + " " + tcp(device_port));
}

int AdbTransport::forward(int local_port, int device_port, Lifetime lifetime) {
  if (const auto host = remote_adb_host()) {
    throw InputError(fmt::format("adb would open the port on its server, {}, and not on this machine", *host),
                     fmt::format("Run this command on {}.", *host));
  }
  const auto result = run_command(adb({"forward", "--no-rebind", tcp(local_port), tcp(device_port)}), Seconds(30));
  const auto port = local_port == 0 ? parse_number<int>(result.out) : local_port;
  if (result.exit_code != 0 || !port) {
    check_connected();
    throw InputError(fmt::format("port {} on this machine is in use or not allowed: {}", local_port, trim(result.err)),
                     "Choose another with --port.");
  }
  if (lifetime == Lifetime::detached) {
    write_file(forward_note(device_port), tcp(*port));
  } else {
    // adb keeps a forward after we are killed. This waits for its input to end, as it then does.
    const auto script = "read -r _; exec >/dev/null 2>&1 " + shell_command(adb({"forward", "--remove", tcp(*port)}));
    const std::scoped_lock lock(m_mutex);
    m_forward_removers.push_back(std::make_unique<Process>(std::vector<std::string>{"sh", "-c", script}));
  }
  return *port;
}

void AdbTransport::remove_forwards(int device_port) {
  const auto noted = forward_note(device_port);
  if (!fs::exists(noted)) {
    return;
  }
  // A forward ends with its connection, and adb would remove another that has taken the port since.
  const auto local = read_file(noted);
  const auto ends = fmt::format(" {} {}", local, tcp(device_port));
  const auto is_ours = [&](auto line) { return m_transport_id ? line.ends_with(ends) : line == m_serial + ends; };
  const auto listing = run_command(adb({"forward", "--list"}), Seconds(30)).out;
  if (std::ranges::any_of(lines(listing), is_ours)) {
    run_command(adb({"forward", "--remove", local}), Seconds(30));
  }
  fs::remove(noted);
}

} // namespace armdyno
