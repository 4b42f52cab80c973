#include "device/server/device_server.hpp"

#include "device/facts/kernel_text.hpp"
#include "device/server/http.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <algorithm>
#include <csignal>

namespace armdyno {
namespace {

constexpr Seconds k_longest_load{1800};
constexpr Seconds k_detached_check_interval{3};
constexpr size_t k_quoted_log_lines = 4;

using Reason = ServerEnded::Reason;

Reason reason_of(const ServerState& state) {
  if (!state.exit_code) {
    return Reason::stopped;
  }
  if (state.low_memory) {
    return Reason::low_memory;
  }
  return state.exit_code == 128 + SIGKILL ? Reason::killed : Reason::failed;
}

SystemError describe_ending(const DeviceFacts& facts, const ServerState& state) {
  const auto what = "the server on " + facts.name;
  constexpr const char* free_memory = "Close other apps, or tune with a smaller --max-ram or --ctx.";
  switch (reason_of(state)) {
  case Reason::stopped:
    return {what + " was stopped", "Run the command again."};
  case Reason::low_memory:
    return {fmt::format("{} was ended to protect other apps, as free memory fell below {}", what,
                        format_bytes(memory_floor_bytes(facts))),
            free_memory};
  case Reason::killed:
    return {what + " was killed, most likely for lack of memory", free_memory};
  case Reason::failed:
    break;
  }
  const auto log = lines(trim(state.log));
  const std::vector<std::string> tail(log.end() - std::min(log.size(), k_quoted_log_lines), log.end());
  return {fmt::format("{} ended with code {}:\n  {}", what, state.exit_code.value_or(0), join(tail, "\n  ")),
          "Run `armdyno bench` on its model, to see whether that loads on this device."};
}

std::vector<std::string> server_command(Transport& transport, const Build& build, const ServerOptions& options) {
  std::vector<std::string> argv{transport.stage(build.server())};
  argv.insert(argv.end(), {"-m", options.model});
  argv.append_range(options.arguments);
  argv.insert(argv.end(), {"--host", "127.0.0.1", "--port", std::to_string(options.port), "--cors-origins", "localhost",
                           "--no-slots", "--log-colors", "off"});
  return argv;
}

} // namespace

ServerEnded::ServerEnded(const DeviceFacts& facts, ServerState last_state)
    : SystemError(describe_ending(facts, last_state)), reason(reason_of(last_state)), state(std::move(last_state)) {}

DeviceServer::DeviceServer(Device device, const Build& build, const ServerOptions& options)
    : m_device(std::move(device)), m_folder(m_device.transport) {
  const auto command = server_command(*m_device.transport, build, options);
  try {
    m_folder.create(options.site, memory_floor_bytes(m_device.facts));
    if (options.lifetime == Lifetime::detached) {
      m_folder.start_detached(command, options.identity);
    } else {
      m_supervisor = m_folder.start_attached(command);
    }
    wait_until_loaded(options.expected_load);
  } catch (const ServerEnded& ended) {
    stop();
    if (ended.state.log.contains("couldn't bind")) {
      throw PortTaken(fmt::format("port {} on {} is in use or not allowed", options.port,
                                  m_device.transport->is_this_machine() ? "this machine" : m_device.facts.name),
                      "Choose another with --port, or leave --port out to take a free one.");
    }
    throw;
  } catch (...) {
    stop();
    throw;
  }
}

DeviceServer::DeviceServer(Device device, ServerFolder running)
    : m_device(std::move(device)), m_folder(std::move(running)) {
  wait_until_loaded(ServerOptions().expected_load);
}

DeviceServer::~DeviceServer() {
  if (m_supervisor) {
    stop();
  }
}

void DeviceServer::stop() noexcept {
  const ScopedUninterruptible cleaning_up;
  try {
    if (m_supervisor) {
      m_supervisor->finish(Seconds(30));
    }
    m_folder.remove();
  } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): a phone that is out of reach cleans up by itself
  }
}

bool DeviceServer::supervisor_ended() {
  return m_supervisor && !m_supervisor->read_line(Seconds(0)) && m_supervisor->output_ended();
}

void DeviceServer::wait_until_loaded(Seconds expected) {
  Progress progress("Loading the model", expected.count());
  // A small model is ready in a moment, and a long load should not be slowed by asking.
  const auto pause = [](Seconds waited) { interruptible_sleep(std::clamp(waited / 20, Seconds(0.01), Seconds(0.2))); };
  for (const Stopwatch clock; clock.elapsed() < k_longest_load; pause(clock.elapsed())) {
    const bool gone = supervisor_ended();
    m_loaded = m_folder.state();
    if (gone || m_loaded.has_ended()) {
      throw ServerEnded(m_device.facts, m_loaded);
    }
    if (m_loaded.port) {
      return;
    }
    // The server reports no progress, so this goes by the clock.
    progress.set(std::min(clock.elapsed(), 0.99 * expected).count());
  }
  throw SystemError("the server did not load the model in half an hour",
                    "Close other apps, or tune with a smaller --max-ram.");
}

Json DeviceServer::post(const std::string& path, const std::string& body, const Listener& listener) {
  return send({path, m_loaded.key, body}, listener);
}

Json DeviceServer::get(const std::string& path) {
  return send({path, m_loaded.key}, {});
}

Json DeviceServer::send(const ServerRequest& request, const Listener& listener) {
  const Fd socket = m_device.transport->connect(m_loaded.port.value_or(0));
  if (!socket) {
    explain_failure("it accepts no connection");
  }
  EventParser parser;
  Json last;
  const auto deliver = [&](std::vector<Json> events) {
    for (Json& event : events) {
      last = std::move(event);
      if (listener.on_event) {
        listener.on_event(last);
      }
    }
  };
  bool abandoned = false;
  const auto failure = exchange_http(socket, request, [&](std::string_view bytes) {
    deliver(parser.feed(bytes));
    check_interrupt();
    check_alive();
    abandoned = listener.keep_waiting && !listener.keep_waiting();
    return !abandoned;
  });
  if (abandoned) {
    return nullptr;
  }
  if (failure) {
    explain_failure(*failure);
  }
  deliver(parser.finish());
  if (last.is_null()) {
    explain_failure("its reply is empty");
  }
  return last;
}

void DeviceServer::check_alive() {
  const std::scoped_lock lock(m_checking);
  const bool gone = supervisor_ended();
  if (gone || (!m_supervisor && m_since_check.elapsed() > k_detached_check_interval)) {
    if (const ServerState state = m_folder.state(); gone || state.has_ended()) {
      throw ServerEnded(m_device.facts, state);
    }
    m_since_check = {};
  }
}

void DeviceServer::explain_failure(const std::string& symptom) const {
  // The supervisor needs a moment to record why the server ended.
  for (int attempt = 0; attempt < 20; ++attempt, interruptible_sleep(Seconds(0.1))) {
    if (const ServerState state = m_folder.state(); state.has_ended()) {
      throw ServerEnded(m_device.facts, state);
    }
  }
  throw SystemError(fmt::format("the server on {} failed: {}", m_device.facts.name, symptom), "Run the command again.");
}

std::optional<uint64_t> DeviceServer::memory_bytes() const {
  return kilobyte_field(m_folder.process_status(), "VmRSS");
}

std::optional<uint64_t> DeviceServer::peak_memory_bytes() const {
  return kilobyte_field(m_folder.process_status(), "VmHWM");
}

} // namespace armdyno
