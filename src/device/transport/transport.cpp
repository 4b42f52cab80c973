#include "device/transport/transport.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

namespace armdyno {

DeviceFiles parse_probe(std::string_view reply) {
  constexpr std::string_view opening = "\n==> /";
  constexpr std::string_view closing = " <==\n";
  DeviceFiles files;
  for (size_t start = reply.find(opening); start != std::string_view::npos;) {
    const size_t next = reply.find(opening, start + 1);
    const auto section = reply.substr(0, next).substr(start + opening.size() - 1);
    if (const size_t end = section.find(closing); end != std::string_view::npos) {
      files.emplace(section.substr(0, end), section.substr(end + closing.size()));
    }
    start = next;
  }
  return files;
}

DeviceFiles Transport::probe(const std::vector<std::string>& patterns,
                             const std::map<std::string, std::string>& scripts) {
  // One head for all files, since starting processes is slow on a phone. With /dev/null it names even a lone one.
  auto script = fmt::format("exec 2>/dev/null; head -n 1000000 /dev/null {}\n", join(patterns, " "));
  for (const auto& [path, command] : scripts) {
    script += fmt::format("echo; echo {}; ({}\n)\n", shell_quote("==> " + path + " <=="), command);
  }
  const auto reply = shell(script, Seconds(60));
  if (reply.timed_out) {
    throw SystemError(fmt::format("device {} did not answer for a minute", serial()),
                      "Check that it is not frozen, reconnect it, and run the command again.");
  }
  return parse_probe(reply.out);
}

std::string lock_script(int fd, const std::string& path, LockKind kind) {
  // Android's shell hands a descriptor above 2 only to commands that name it.
  return fmt::format("{{ exec {0}>>{1} && flock -n {2} {0} {0}>&{0}; }}", fd, shell_quote(path),
                     kind == LockKind::shared ? "-s" : "-x");
}

int Transport::start_detached(const std::vector<std::string>& argv) {
  const auto script = fmt::format("{} || exit\nsetsid {} </dev/null >/dev/null 2>&1 8>&8 &\necho $!",
                                  lock_script(8, work_dir() + k_in_use_lock, LockKind::shared), shell_command(argv));
  const auto result = start({"env", k_no_mark, "sh", "-c", script})->finish(Seconds(60));
  const auto pid = parse_number<int>(result.out);
  if (!pid) {
    check_connected();
    throw SystemError(fmt::format("cannot start {} on device {}: {}", argv.at(0), serial(), trim(result.err)),
                      "Check that the device has free storage and that `armdyno clean` is not running.");
  }
  return *pid;
}

} // namespace armdyno
