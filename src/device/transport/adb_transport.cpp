#include "device/transport/adb_transport.hpp"

#include "device/transport/adb.hpp"
#include "util/text.hpp"

namespace armdyno {
namespace {

// adb's exit code cannot tell its own failures from the script's, so the script's follows its output.
constexpr std::string_view k_end_marker = "armdyno-exit-code:";

} // namespace

AdbTransport::AdbTransport(std::string serial, std::optional<std::string> transport_id)
    : m_serial(std::move(serial)), m_transport_id(std::move(transport_id)),
      m_adb{require_adb(), m_transport_id ? "-t" : "-s", m_transport_id.value_or(m_serial)} {}

AdbTransport::~AdbTransport() {
  const ScopedUninterruptible cleaning_up;
  for (const auto& remover : m_forward_removers) {
    remover->finish(Seconds(30));
  }
}

std::vector<std::string> AdbTransport::adb(const std::vector<std::string>& arguments) const {
  auto argv = m_adb;
  argv.append_range(arguments);
  return argv;
}

SystemError AdbTransport::lost(std::string_view detail) const {
  detail = trim(detail);
  return {fmt::format("lost the connection to phone {}{}{}", m_serial, detail.empty() ? "" : ": ", detail),
          "Check its cable or Wi-Fi, see that `adb devices` lists it, and run the command again."};
}

// When the connection ends, adbd hangs up on its own child alone. Here and in start(), that child passes it on
// as SIGKILL, which also ends a program that is stopped or stuck.
CommandResult AdbTransport::shell(const std::string& script, Seconds timeout) {
  const auto wrapped = fmt::format("trap 'kill -9 -$$' HUP; (eval {}) </dev/null & wait $!; echo {}$?",
                                   shell_quote(script), k_end_marker);
  auto result = run_command(adb({"shell", "-n", "-T", wrapped}), timeout);
  if (result.timed_out) {
    return result;
  }
  const size_t end = result.out.rfind(k_end_marker);
  const auto code = end == std::string::npos
                        ? std::nullopt
                        : parse_number<int>(std::string_view(result.out).substr(end + k_end_marker.size()));
  if (!code) {
    throw lost(result.err);
  }
  result.out.resize(end);
  result.exit_code = *code;
  return result;
}

std::unique_ptr<Process> AdbTransport::start(const std::vector<std::string>& argv) {
  // adbd shields its children from the out-of-memory killer, which would take the user's apps instead of ours.
  const auto wrapped = fmt::format("echo 1000 2>/dev/null >/proc/$$/oom_score_adj; trap 'kill -9 $!' HUP; exec 3<&0; "
                                   "{} {} <&3 3<&- & wait $!",
                                   mark(), shell_command(argv));
  return std::make_unique<Process>(adb({"shell", "-T", wrapped}));
}

void AdbTransport::check_connected() {
  if (shell(":").timed_out) {
    throw lost("it does not answer");
  }
}

std::string AdbTransport::work_dir() {
  const std::scoped_lock lock(m_mutex);
  if (!m_has_work_dir) {
    // Private, since any app may enter /data/local/tmp.
    const auto made = shell(fmt::format("mkdir -p {0} && chmod 700 {0}", work_dir_path()));
    if (made.exit_code != 0) {
      throw SystemError(fmt::format("cannot use {} on phone {}: {}", work_dir_path(), m_serial, trim(made.err)),
                        "Free some storage on the phone. If `adb root` made that folder, remove it as root.");
    }
    m_has_work_dir = true;
  }
  return work_dir_path();
}

} // namespace armdyno
