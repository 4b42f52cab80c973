#include "device/server/server_folder.hpp"

#include "util/error.hpp"
#include "util/hash.hpp"
#include "util/text.hpp"

namespace armdyno {

namespace assets {
extern const std::string_view k_server_supervisor;
}

namespace {

constexpr Seconds k_patience{120};

// `runs FOLDER` sets $pid. Process ids are reused, so the process must also have the folder among its arguments.
constexpr const char* k_runs = R"sh(runs() {
  read -r pid <"$1/pid" && case $(xargs -0 echo <"/proc/$pid/cmdline") in *"/${1##*/}"*) ;; *) false ;; esac
} 2>/dev/null
)sh";

std::string root_of(Transport& transport) {
  return fs::absolute(transport.work_dir()) / "chat";
}

std::optional<int> listening_port(std::string_view log) {
  constexpr std::string_view announcement = "listening on http://127.0.0.1:";
  const size_t start = log.find(announcement);
  const size_t end = log.find('\n', start);
  if (end == std::string_view::npos) {
    return std::nullopt;
  }
  return parse_number<int>(log.substr(0, end).substr(start + announcement.size()));
}

} // namespace

ServerFolder::ServerFolder(std::shared_ptr<Transport> transport, std::string id)
    : m_transport(std::move(transport)), m_id(std::move(id)), m_path(root_of(*m_transport) + "/" + m_id) {}

void ServerFolder::run(const std::string& script, std::string_view input) const {
  const auto shell = m_transport->start(
      {"sh", "-c", fmt::format("umask 077; mkdir -p {0}/www && cd {0} && {1}", shell_quote(m_path), script)});
  shell->write(input);
  if (const auto result = shell->finish(k_patience); result.exit_code != 0) {
    m_transport->check_connected();
    throw SystemError(
        fmt::format("cannot prepare {} on device {}: {}", m_path, m_transport->serial(), trim(result.err)),
        "Free some storage on it, and run the command again.");
  }
}

void ServerFolder::create(const std::map<std::string, std::string>& site, uint64_t memory_floor_bytes) const {
  // The length is checked last and from the file, since a server with an empty key file asks for no key.
  run(fmt::format(R"sh(cat >supervise.sh && echo {} >floor_kib && echo 0 >www/memory_kib.json &&
  od -An -N16 -tx1 /dev/urandom | sed 's/ //g' | head -c 32 >key && key=$(cat key) && [ ${{#key}} -eq 32 ])sh",
                  memory_floor_bytes / 1024),
      assets::k_server_supervisor);
  for (const auto& [name, content] : site) {
    run("cat >www/" + shell_quote(name), content);
  }
}

std::multimap<std::string, ServerFolder> ServerFolder::find_detached(const std::shared_ptr<Transport>& transport) {
  const auto script = fmt::format(R"sh({}for folder in {}/*; do
  if runs "$folder"; then [ ! -f "$folder/detached" ] || echo "$(cat "$folder/detached") ${{folder##*/}}"
  elif [ -s "$folder/pid" ]; then rm -rf "$folder"; fi
done)sh",
                                  k_runs, shell_quote(root_of(*transport)));
  const auto listing = transport->shell(script, k_patience).out;
  std::multimap<std::string, ServerFolder> found;
  for (const auto line : lines(listing)) {
    if (const auto fields = words(line); fields.size() == 2) {
      found.emplace(fields[0], ServerFolder(transport, std::string(fields[1])));
    }
  }
  return found;
}

std::vector<std::string> ServerFolder::command(const std::string& mode, const std::vector<std::string>& server) const {
  std::vector<std::string> argv{"sh", m_path + "/supervise.sh", m_path, mode};
  argv.append_range(server);
  argv.insert(argv.end(), {"--api-key-file", key_path(), "--path", m_path + "/www"});
  return argv;
}

std::unique_ptr<Process> ServerFolder::start_attached(const std::vector<std::string>& server) const {
  // The lock keeps `armdyno clean` away. The `exit` keeps the supervisor a grandchild, which lives to clean up
  // when a lost connection kills the child.
  const auto lock = lock_script(8, m_transport->work_dir() + k_in_use_lock, LockKind::shared);
  return m_transport->start(
      {"sh", "-c", fmt::format("{} && {}; exit", lock, shell_command(command("attached", server)))});
}

void ServerFolder::start_detached(const std::vector<std::string>& server, const std::string& identity) const {
  run("cat >detached", identity);
  m_transport->start_detached(command("detached", server));
}

ServerState ServerFolder::state() const {
  std::vector<std::string> patterns;
  // The exit code first, so that with it the log is whole.
  for (const char* name : {"/ended", "/low-memory", "/key", "/log", "/pid"}) {
    patterns.push_back(shell_quote(m_path + name));
  }
  auto files = m_transport->read_files(patterns);
  const auto text = [&](const char* name) -> const std::string& { return files[m_path + name]; };
  return {.port = listening_port(text("/log")),
          .pid = parse_number<int>(text("/pid")),
          .exit_code = parse_number<int>(text("/ended")),
          .low_memory = !text("/low-memory").empty(),
          .key = std::string(trim(text("/key"))),
          .log = text("/log")};
}

std::string ServerFolder::process_status() const {
  const auto script = fmt::format(R"sh({}runs {} && cat "/proc/$pid/status")sh", k_runs, shell_quote(m_path));
  return m_transport->shell(script).out;
}

void ServerFolder::remove() const {
  const auto script = fmt::format(R"sh({0}rm -f {1}/key
while runs {1}; do kill -9 "$pid"; sleep 0.05; done
rm -rf {1} 2>/dev/null || rm -rf {1})sh",
                                  k_runs, shell_quote(m_path));
  if (const auto result = m_transport->shell(script, k_patience); result.exit_code != 0) {
    throw SystemError(fmt::format("cannot stop the server on device {}: {}", m_transport->serial(),
                                  result.timed_out ? "it does not end" : trim(result.err)),
                      "Run the command again. Restarting the device also ends the server.");
  }
}

} // namespace armdyno
