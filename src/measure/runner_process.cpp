#include "measure/runner_process.hpp"

#include "util/paths.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <csignal>

namespace armdyno {

Seconds patience(const DeviceFacts& facts) {
  constexpr const char* variable = "ARMDYNO_RUNNER_TIMEOUT";
  const auto chosen = environment(variable);
  return chosen ? parse_duration(*chosen, variable) : Seconds(facts.emulated ? 1800 : 300);
}

Failure failure_of_exit(int exit_code, std::string_view errors) {
  switch (exit_code) {
  case 128 + SIGILL:
    return {FailureKind::crashed, "illegal instruction"};
  case 128 + SIGKILL:
    return {FailureKind::no_memory, "killed, probably for want of memory"};
  case 128 + SIGSEGV:
    return {FailureKind::crashed, "segmentation fault"};
  default:
    const auto said = lines(trim(errors));
    return {FailureKind::crashed, fmt::format("exit code {}{}{}", exit_code, said.empty() ? "" : ": ",
                                              said.empty() ? "" : said.front().substr(0, 200))};
  }
}

uint64_t memory_reserve_bytes(const DeviceFacts& facts) {
  return 2 * memory_floor_bytes(facts);
}

RunnerProcess::RunnerProcess(Device device, const Build& build, Purpose purpose) : m_device(std::move(device)) {
  m_process = m_device.transport->start({m_device.transport->stage(build.runner())});
  m_pid = ask(Hello{memory_floor_bytes(m_device.facts), purpose == Purpose::profiling}).pid;
}

Json RunnerProcess::exchange(std::string_view name, Json question) {
  question["op"] = name;
  m_process->write(json_line(question));
  const auto line = m_process->read_line(patience(m_device.facts));
  if (!line) {
    explain_silence();
  }
  Json reply = parse_json(*line, "the runner's reply");
  if (reply.contains("failure")) {
    throw TrialFailure(reply["failure"].get<Failure>());
  }
  return reply;
}

void RunnerProcess::explain_silence() {
  if (m_process->output_ended()) {
    const auto result = m_process->finish(Seconds(10));
    m_device.transport->check_connected();
    throw TrialFailure(failure_of_exit(result.exit_code, result.err));
  }
  if (m_pid) {
    m_device.transport->shell(fmt::format("kill -9 {}", *m_pid));
  }
  m_process->stop();
  throw TrialFailure(FailureKind::hung, "no answer in " + format_duration(patience(m_device.facts)));
}

} // namespace armdyno
