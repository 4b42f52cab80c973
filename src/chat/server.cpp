#include "chat/server.hpp"

#include "cache/folder.hpp"
#include "chat/page.hpp"
#include "chat/saved_prefix.hpp"
#include "util/hash.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

namespace armdyno {
namespace {

std::string loopback_url(int port) {
  return fmt::format("http://127.0.0.1:{}", port);
}

fs::path copied_key_file(const ServerFolder& folder) {
  return cache_folder("chat-keys") / folder.id();
}

std::string identity_of(const ChatTarget& target) {
  const Run& run = target.saved.run;
  return sha256(json_line({run.model, run.file(run.recommendation->model).sha256, target.pick.build,
                           target.pick.settings, request_text(target.prefix.body())}));
}

std::string about(const ChatTarget& target) {
  return request_text({{"model", target.saved.run.model},
                       {"device", target.device.facts.name},
                       {"build", target.pick.build},
                       {"emulated", target.device.facts.emulated},
                       {"prefix", target.prefix.body()}});
}

// The arguments come from the settings, which are typed, and not from the run's llama_args, through which an edited
// run could pass any flag.
std::vector<std::string> server_arguments(const ChatTarget& target) {
  auto arguments = llama_args(target.pick.settings);
  // A comma would split the name in two.
  arguments.insert(arguments.end(), {"--alias", replace_all(printable(target.saved.run.model), ",", " ")});
  return arguments;
}

} // namespace

ChatServer::ChatServer(ChatTarget target, Lifetime lifetime, std::optional<int> port) : m_target(std::move(target)) {
  if (join_detached(lifetime, port)) {
    lifetime = Lifetime::detached;
  } else {
    start(lifetime, port);
  }
  const Json model = m_llama->get("/v1/models").at("data").at(0).at("meta");
  m_context = model.at("n_ctx");
  m_trained_context = model.at("n_ctx_train");
  forward(lifetime, port);
  if (!m_target.device.transport->is_this_machine()) {
    copy_key(lifetime);
  }
}

bool ChatServer::join_detached(Lifetime lifetime, std::optional<int> port) {
  const auto running = ServerFolder::find_detached(m_target.device.transport);
  if (running.empty()) {
    return false;
  }
  if (const auto same = running.find(identity_of(m_target)); same != running.end()) {
    m_llama.emplace(m_target.device, same->second);
    if (port.value_or(device_port()) == device_port()) {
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
  usable_build(device.facts, m_target.pick.build); // before the model is copied
  // Otherwise people reach it through a forward alone, and any port will do.
  const bool used_directly = lifetime == Lifetime::detached || device.transport->is_this_machine();
  require_own_model(m_target.saved);
  ServerOptions options{.model = m_target.device.transport->stage(m_target.saved.folder / k_model_name),
                        .arguments = server_arguments(m_target),
                        .lifetime = lifetime,
                        .port = used_directly ? port.value_or(k_default_chat_port) : 0,
                        .identity = identity_of(m_target),
                        .site = {{"index.html", chat_page()}, {"about.json", about(m_target)}},
                        .expected_load =
                            Seconds(m_target.saved.run.trials[m_target.pick.trial].load_ms.value_or(5000) / 1000)};
  if (m_target.prefix.empty()) {
    launch(options, port);
    return;
  }
  const SavedPrefix saved(device, options.identity);
  options.arguments.append_range(saved.server_arguments());
  launch(options, port);
  try {
    saved.warm_up(*m_llama, m_target.prefix);
  } catch (const Interrupted&) {
    const ScopedUninterruptible cleaning_up;
    m_llama->folder().remove(); // a detached one would stay, unannounced
    throw;
  }
}

void ChatServer::launch(ServerOptions options, std::optional<int> port) {
  const Device& device = m_target.device;
  const Build& build = find_build(m_target.pick.build);
  try {
    m_llama.emplace(device, build, options);
  } catch (const PortTaken&) {
    if (port) {
      throw;
    }
    options.port = 0;
    m_llama.emplace(device, build, options);
  }
}

// For a detached server, --port names the device's port, and the forward is a convenience.
void ChatServer::forward(Lifetime lifetime, std::optional<int> port) {
  Transport& transport = *m_target.device.transport;
  const bool attached = lifetime == Lifetime::attached;
  transport.remove_forwards(device_port());
  for (const int choice : {attached ? port.value_or(k_default_chat_port) : device_port(), 0}) {
    try {
      m_local_port = transport.forward(choice, device_port(), lifetime);
      return;
    } catch (const InputError& error) {
      if (attached && port) {
        throw;
      }
      if (choice == 0) {
        note(fmt::format("The page and the API are not served here, as {}.", error.what()));
      }
    }
  }
}

void ChatServer::copy_key(Lifetime lifetime) {
  if (lifetime == Lifetime::attached) {
    // Its input ends however we do.
    m_key_remover =
        std::make_unique<Process>(std::vector<std::string>{"sh", "-c", R"(read -r _; rm -f "$0")", key_file()});
  }
  fs::permissions(key_file().parent_path(), fs::perms::owner_all);
  write_file(key_file(), key());
  fs::permissions(key_file(), fs::perms::owner_read | fs::perms::owner_write);
}

std::string ChatServer::context_advice() const {
  return m_context < m_trained_context
             ? fmt::format(
                   "For more room, tune with a larger --ctx, up to the {} tokens that the model was trained on.",
                   m_trained_context)
             : fmt::format("The model was trained on no more than {} tokens.", m_trained_context);
}

std::optional<std::string> ChatServer::url() const {
  return m_local_port ? std::optional(loopback_url(*m_local_port)) : std::nullopt;
}

std::string ChatServer::url_on_device() const {
  return loopback_url(device_port());
}

fs::path ChatServer::key_file() const {
  const ServerFolder& folder = m_llama->folder();
  return m_target.device.transport->is_this_machine() ? fs::path(folder.key_path()) : copied_key_file(folder);
}

bool stop_detached_server(const Device& device) {
  const auto running = ServerFolder::find_detached(device.transport);
  for (const auto& [identity, folder] : running) {
    if (const auto port = folder.state().port) {
      device.transport->remove_forwards(*port);
    }
    folder.remove();
    fs::remove(copied_key_file(folder));
  }
  return !running.empty();
}

} // namespace armdyno
