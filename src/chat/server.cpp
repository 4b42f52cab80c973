#include "chat/server.hpp"

#include "device/builds.hpp"
#include "device/transport/adb.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/paths.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <csignal>

namespace armdyno {
namespace {

constexpr Seconds k_longest_load{1800};
constexpr Seconds k_detached_check_interval{3};
constexpr size_t k_quoted_log_lines = 4;

bool is_local(const Device& device) {
  return device.transport->serial() == "local";
}

std::string loopback_url(int port) {
  return fmt::format("http://127.0.0.1:{}", port);
}

std::string tcp(int port) {
  return fmt::format("tcp:{}", port);
}

fs::path copied_key_file(const ServerFolder& folder) {
  return cache_dir() / "chat-keys" / folder.id();
}

std::string identity_of(const ChatTarget& target) {
  const Run& run = target.saved.run;
  return sha256(
      json_line({run.model, run.file(run.recommendation->model).sha256, target.pick.build, target.pick.settings}));
}

std::string about(const ChatTarget& target) {
  return json_line({{"model", target.saved.run.model},
                    {"device", target.device.facts.name},
                    {"build", target.pick.build},
                    {"ctx", target.pick.settings.ctx},
                    {"emulated", target.device.facts.emulated}});
}

// Copies what is needed to the device. The arguments come from the settings, which are typed, and not from the
// run's llama_args, through which an edited run could pass any flag.
std::vector<std::string> server_command(const ChatTarget& target) {
  const auto program = usable_build(target.device.facts, target.pick.build).server();
  const auto model = verified_model(target.saved);
  auto argv = llama_args(target.pick.settings);
  argv.insert(argv.begin(), {target.device.transport->stage(program), "-m", target.device.transport->stage(model)});
  // A comma would split the name in two.
  argv.insert(argv.end(), {"--alias", replace_all(printable(target.saved.run.model), ",", " "), "--host", "127.0.0.1",
                           "--cors-origins", "localhost", "--no-slots", "--log-colors", "off"});
  return argv;
}

SystemError ended(const Device& device, const ServerState& state) {
  const auto what = "the server on " + device.facts.name;
  if (!state.exit_code) {
    return {what + " was stopped", "Run `armdyno chat` again."};
  }
  if (state.exit_code == 128 + SIGKILL) {
    return {what + " was killed, most likely for lack of memory",
            "Close other apps, or tune with a smaller --max-ram or --ctx."};
  }
  const auto log = lines(trim(state.log));
  const std::vector<std::string> tail(log.end() - std::min(log.size(), k_quoted_log_lines), log.end());
  return {fmt::format("{} ended with code {}:\n  {}", what, *state.exit_code, join(tail, "\n  ")),
          "Run `armdyno bench --check` on the run, to see whether its model still loads on this device."};
}

} // namespace

ChatServer::ChatServer(ChatTarget target, Lifetime lifetime, std::optional<int> port) : m_target(std::move(target)) {
  try {
    if (!join_detached(lifetime, port)) {
      start(lifetime, port);
    }
    connect(lifetime, port);
  } catch (...) {
    stop_if_ours();
    throw;
  }
  m_must_stop = m_supervisor != nullptr;
}

ChatServer::~ChatServer() {
  stop_if_ours();
}

bool ChatServer::join_detached(Lifetime lifetime, std::optional<int> port) {
  const auto running = ServerFolder::find_detached(m_target.device.transport);
  if (running.empty()) {
    return false;
  }
  if (const auto same = running.find(identity_of(m_target)); same != running.end()) {
    m_folder = same->second;
    if (wait_until_ready() && port.value_or(m_device_port) == m_device_port) {
      return true;
    }
  }
  if (lifetime == Lifetime::detached) {
    throw InputError(
        fmt::format("a detached server with another model, port or settings is running on {}",
                    m_target.device.facts.name),
        fmt::format("End it first: `armdyno chat --stop --device {}`.", shell_quote(m_target.device.facts.serial)));
  }
  note("A detached server is also running on this device and holds memory. `armdyno chat --stop` ends it.");
  return false;
}

void ChatServer::start(Lifetime lifetime, std::optional<int> port) {
  const Device& device = m_target.device;
  const bool detached = lifetime == Lifetime::detached;
  auto command = server_command(m_target);
  // On a phone, an attached server is reached through a forward alone, so any port will do.
  command.insert(command.end(),
                 {"--port", std::to_string(detached || is_local(device) ? port.value_or(k_default_chat_port) : 0)});
  while (true) {
    m_folder = ServerFolder::create(device.transport, about(m_target),
                                    detached ? std::optional(identity_of(m_target)) : std::nullopt);
    m_must_stop = true;
    if (detached) {
      m_folder->start_detached(command);
    } else {
      m_supervisor = m_folder->start_attached(command);
    }
    if (wait_until_ready()) {
      return;
    }
    if (port || command.back() == "0") {
      throw InputError(fmt::format("port {} on {} is in use or not allowed", command.back(),
                                   is_local(device) ? "this machine" : device.facts.name),
                       "Choose another with --port, or leave --port out to take a free one.");
    }
    stop_if_ours();
    command.back() = "0";
  }
}

bool ChatServer::supervisor_ended() {
  return m_supervisor && !m_supervisor->read_line(Seconds(0)) && m_supervisor->output_ended();
}

// False if the port is taken.
bool ChatServer::wait_until_ready() {
  const double expected_s = m_target.saved.run.trials[m_target.pick.trial].load_ms.value_or(5000) / 1000;
  Progress progress("Loading the model", 1);
  // A small model is ready in a moment, and a long load should not be slowed by asking.
  const auto pause = [](Seconds waited) { interruptible_sleep(std::clamp(waited / 20, Seconds(0.01), Seconds(0.2))); };
  for (const Stopwatch clock; clock.elapsed() < k_longest_load; pause(clock.elapsed())) {
    const bool gone = supervisor_ended();
    const ServerState state = m_folder->state();
    if (state.exit_code && contains(state.log, "couldn't bind")) {
      return false;
    }
    if (gone || state.has_ended()) {
      throw ended(m_target.device, state);
    }
    if (state.port) {
      m_device_port = *state.port;
      m_key = state.key;
      return true;
    }
    // The server reports no progress, so this goes by how long loading took when it was measured.
    progress.set(clock.elapsed().count() / std::max(expected_s, 1.1 * clock.elapsed().count()));
  }
  throw SystemError("the server did not load the model in half an hour",
                    "Close other apps, or tune with a smaller --max-ram.");
}

void ChatServer::connect(Lifetime lifetime, std::optional<int> port) {
  Transport& transport = *m_target.device.transport;
  if (is_local(m_target.device)) {
    m_local_port = m_device_port;
    return;
  }
  const bool attached = m_supervisor != nullptr;
  transport.remove_forwards(tcp(m_device_port));
  // For a detached server, --port names the phone's port, and the forward is a convenience.
  for (const int choice : {attached ? port.value_or(k_default_chat_port) : m_device_port, 0}) {
    try {
      auto forward = transport.forward(choice, tcp(m_device_port));
      m_local_port = forward.port();
      forward.release();
      break;
    } catch (const InputError&) {
      if ((attached && port) || (choice == 0 && lifetime == Lifetime::attached)) {
        throw;
      }
    }
  }
  if (attached) {
    // adb keeps a forward after we are killed. This outlives us by a moment, and frees the port.
    m_janitor = std::make_unique<Process>(std::vector<std::string>{
        "sh", "-c", R"(read -r _; rm -f "$1"; exec "$2" -s "$3" forward --remove "$4" >/dev/null 2>&1)", "sh",
        key_file(), require_adb(), transport.serial(), tcp(*m_local_port)});
  }
  make_directories(key_file().parent_path());
  fs::permissions(key_file().parent_path(), fs::perms::owner_all);
  write_file(key_file(), m_key);
  fs::permissions(key_file(), fs::perms::owner_read | fs::perms::owner_write);
}

void ChatServer::stop_if_ours() noexcept {
  if (!std::exchange(m_must_stop, false)) {
    return;
  }
  const ScopedUninterruptible cleaning_up;
  try {
    if (m_supervisor) {
      m_supervisor->finish(Seconds(30));
    }
    m_folder->remove();
    if (m_janitor) {
      m_target.device.transport->remove_forwards(tcp(m_device_port));
      m_janitor->finish(Seconds(30));
    }
  } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): a phone that is out of reach cleans up by itself
  }
}

std::optional<std::string> ChatServer::url() const {
  return m_local_port ? std::optional(loopback_url(*m_local_port)) : std::nullopt;
}

std::string ChatServer::url_on_device() const {
  return loopback_url(m_device_port);
}

fs::path ChatServer::key_file() const {
  return is_local(m_target.device) ? fs::path(m_folder->key_path()) : copied_key_file(*m_folder);
}

std::optional<uint64_t> ChatServer::memory_bytes() const {
  return m_folder->memory_bytes();
}

void ChatServer::check_alive() {
  const bool gone = supervisor_ended();
  if (gone || (!m_supervisor && m_since_check.elapsed() > k_detached_check_interval)) {
    if (const ServerState state = m_folder->state(); gone || state.has_ended()) {
      throw ended(m_target.device, state);
    }
    m_since_check = {};
  }
}

void ChatServer::explain_failure(const std::string& symptom) const {
  // The supervisor needs a moment to record why the server ended.
  for (int attempt = 0; attempt < 20; ++attempt, interruptible_sleep(Seconds(0.1))) {
    if (const ServerState state = m_folder->state(); state.has_ended()) {
      throw ended(m_target.device, state);
    }
  }
  throw SystemError(fmt::format("the server on {} failed: {}", m_target.device.facts.name, symptom),
                    "Run `armdyno chat` again.");
}

bool stop_detached_server(const Device& device) {
  const auto running = ServerFolder::find_detached(device.transport);
  for (const auto& [identity, folder] : running) {
    if (const auto port = folder.state().port) {
      device.transport->remove_forwards(tcp(*port));
    }
    folder.remove();
    fs::remove(copied_key_file(folder));
  }
  return !running.empty();
}

} // namespace armdyno
