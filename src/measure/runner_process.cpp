#include "measure/runner_process.hpp"

#include "util/json.hpp"
#include "util/paths.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

namespace armdyno {
namespace {

Seconds patience(const DeviceFacts& facts) {
  constexpr const char* variable = "ARMDYNO_RUNNER_TIMEOUT";
  const auto chosen = environment(variable);
  return chosen ? parse_duration(*chosen, variable) : Seconds(facts.emulated ? 1800 : 300);
}

std::string describe_exit(const CommandResult& result) {
  switch (result.exit_code) {
  case 128 + 4:
    return "crashed: illegal instruction";
  case 128 + 9:
    return "killed, probably for want of memory";
  case 128 + 11:
    return "crashed: segmentation fault";
  default:
    const auto errors = lines(trim(result.err));
    return fmt::format("crashed with exit code {}{}{}", result.exit_code, errors.empty() ? "" : ": ",
                       errors.empty() ? "" : errors.front().substr(0, 200));
  }
}

} // namespace

uint64_t memory_reserve_bytes(const DeviceFacts& facts) {
  return std::clamp<uint64_t>(facts.total_memory_bytes.value_or(0) / 12, 200'000'000, 600'000'000);
}

RunnerProcess::RunnerProcess(Device device, const Build& build, Purpose purpose) : m_device(std::move(device)) {
  m_process = m_device.transport->start({m_device.transport->stage(build.runner())});
  m_pid = ask({{"op", "hello"},
               {"memory_floor_bytes", memory_reserve_bytes(m_device.facts) / 2},
               {"profiling", purpose == Purpose::profiling}})
              .at("pid");
}

Json RunnerProcess::ask(const Json& request) {
  m_process->write(json_line(request));
  const auto line = m_process->read_line(patience(m_device.facts));
  if (!line) {
    explain_silence();
  }
  Json reply = parse_json(*line, "the runner's reply");
  if (reply.contains("error")) {
    throw TrialFailure(reply["error"].get<std::string>());
  }
  return reply;
}

Json RunnerProcess::load(const std::string& model, const Settings& settings) {
  return ask({{"op", "load"}, {"model", model}, {"mmap", settings.mmap}, {"repack", settings.repack}});
}

void RunnerProcess::explain_silence() {
  if (m_process->output_ended()) {
    const auto result = m_process->finish(Seconds(10));
    m_device.transport->check_connected();
    throw TrialFailure(describe_exit(result));
  }
  if (m_pid) {
    m_device.transport->shell(fmt::format("kill -9 {}", *m_pid));
  }
  m_process->stop();
  throw TrialFailure("hung: no answer in " + format_duration(patience(m_device.facts)));
}

} // namespace armdyno
