#include "device/lease.hpp"

#include "device/hazards.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

namespace armdyno {
namespace {

constexpr Seconds k_patience{120};
// Undo scripts are numbered downwards, so that a glob lists the latest change first.
constexpr int k_first_undo = 999999;

// Expects the lock to be held. A script that fails is kept for one more try, on the next connection.
std::string undo_script(const std::string& work_dir, std::string_view then) {
  return fmt::format(R"(for undo in {}/undo-*; do [ ! -f "$undo" ] || {{ sh "$undo" </dev/null {} rm -f "$undo"; }})"
                     "; done >/dev/null 2>&1",
                     shell_quote(work_dir), then);
}

std::string stay_awake_script(const std::string& work_dir) {
  return fmt::format(R"(key=stay_on_while_plugged_in undo={}/undo-{}
was=$(settings get global $key </dev/null)
case $was in
  null) echo "settings delete global $key" >"$undo" ;;
  [0-9] | [0-9][0-9]) echo "settings put global $key $was" >"$undo" ;;
  *) false ;;
esac && svc power stayon true </dev/null >/dev/null 2>&1)",
                     shell_quote(work_dir), k_first_undo);
}

// The lease is a shell on the device that holds the lock until it reads a line or its input ends, as it does when
// we die or lose the cable. In that case it kills our programs that have not exited by themselves. Then it undoes
// every change. It runs in a subshell, since the transport kills what it started.
std::string holder_script(const std::string& work_dir, const Device& device) {
  // A phone notices that Wi-Fi has dropped only if it has something to send.
  constexpr const char* wait_on_phone =
      "while since=$SECONDS; ! read -t 10 line && [ $((SECONDS - since)) -ge 9 ]; do echo; done";
  const bool phone = device.facts.android;
  return fmt::format(R"sh((trap '' HUP PIPE
command -v flock >/dev/null || {{ echo 'it has no flock command' >&2; exit; }}
mkdir -p -m 700 {folder} || exit
{lock} || {{ echo busy; exit; }}
{undo_earlier}
{stay_awake}
echo held
line=; {wait}
[ -n "$line" ] || {{ sleep 1; kill -9 $(grep -lz {mark} /proc/[0-9]*/environ | cut -d / -f 3); }} 2>/dev/null
{undo}
); exit)sh",
                     fmt::arg("folder", shell_quote(work_dir)),
                     fmt::arg("lock", lock_script(9, work_dir + k_lease_lock, LockKind::exclusive)),
                     fmt::arg("undo_earlier", undo_script(work_dir, ";")),
                     fmt::arg("stay_awake", phone ? stay_awake_script(work_dir) : ""),
                     fmt::arg("wait", phone ? wait_on_phone : "read line"), fmt::arg("mark", device.transport->mark()),
                     fmt::arg("undo", undo_script(work_dir, "&&")));
}

} // namespace

std::string recovery_script(const std::string& work_dir) {
  return fmt::format(R"(set -- {}/undo-*; [ -f "$1" ] && {} && {})", shell_quote(work_dir),
                     lock_script(9, work_dir + k_lease_lock, LockKind::exclusive), undo_script(work_dir, ";"));
}

struct DeviceLease::Held {
  Device device;
  std::string work_dir;
  std::unique_ptr<Process> holder;
  int next_undo = k_first_undo - 1;
};

DeviceLease::DeviceLease(Device device) : m_held(std::make_unique<Held>()) {
  m_held->device = std::move(device);
  const auto& transport = m_held->device.transport;
  const auto& facts = m_held->device.facts;
  m_held->work_dir = transport->work_dir();
  for (bool waiting = false;; waiting = true) {
    m_held->holder =
        transport->start({"env", Transport::k_no_mark, "sh", "-c", holder_script(m_held->work_dir, m_held->device)});
    const auto answer = m_held->holder->read_line(k_patience);
    if (answer == "held") {
      warn_of(sleeping_hazard(m_held->device));
      warn_of(unplugging_hazard(m_held->device));
      return;
    }
    if (answer != "busy") {
      transport->check_connected();
      throw SystemError(fmt::format("cannot reserve {}: {}", facts.name, trim(m_held->holder->finish(Seconds(2)).err)),
                        fmt::format("Check that {} on it can be written to and has free space.", m_held->work_dir));
    }
    if (!waiting) {
      note(fmt::format("Waiting for {}, which another armdyno run is using", facts.name));
    }
    interruptible_sleep(Seconds(1));
  }
}

DeviceLease::~DeviceLease() {
  const ScopedUninterruptible cleaning_up;
  m_held->holder->write("done\n");
  m_held->holder->finish(Seconds(30));
}

bool DeviceLease::change(const std::string& apply, const std::string& undo) {
  const auto file = shell_quote(fmt::format("{}/undo-{}", m_held->work_dir, m_held->next_undo--));
  const auto script = fmt::format("printf '%s\\n' {} >{} && eval {}", shell_quote(undo), file, shell_quote(apply));
  return m_held->device.transport->shell(script, k_patience).exit_code == 0;
}

} // namespace armdyno
