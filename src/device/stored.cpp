#include "device/stored.hpp"

#include "device/lease.hpp"
#include "util/text.hpp"

namespace armdyno {

uint64_t clean_work_dir(const Device& device, Removal removal) {
  constexpr int in_use = 75;
  const auto& serial = device.facts.serial;
  const std::string folder = device.transport->work_dir_path();
  auto script = fmt::format("[ -d {0} ] || exit 0; du -sk {0}", shell_quote(folder));
  if (removal == Removal::remove) {
    script +=
        fmt::format("\n{} && {} || exit {}\nrm -rf {}", lock_script(9, folder + k_lease_lock, LockKind::exclusive),
                    lock_script(8, folder + k_in_use_lock, LockKind::exclusive), in_use, shell_quote(folder));
  }
  const auto result = device.transport->shell(script, Seconds(300));
  if (result.exit_code == in_use) {
    throw SystemError(fmt::format("another armdyno run or a chat is using {} ({})", device.facts.name, serial),
                      "Let it finish, or end a detached chat with `armdyno chat RUN --stop`, then clean again.");
  }
  if (result.exit_code != 0) {
    throw SystemError(fmt::format("cannot clean {} on device {}: {}", folder, serial, trim(result.err)),
                      "If root made that folder, remove it as root.");
  }
  const auto parts = words(result.out);
  return parts.empty() ? 0 : parse_number<uint64_t>(parts[0]).value_or(0) * 1024;
}

} // namespace armdyno
