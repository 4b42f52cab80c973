#include "measure/replay.hpp"

#include "device/server/device_server.hpp"
#include "measure/runner_process.hpp"
#include "results/statistics.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <csignal>

namespace armdyno {
namespace {

Failure failure_of(const ServerEnded& ended) {
  if (ended.reason == ServerEnded::Reason::low_memory) {
    return {FailureKind::no_memory, "free memory ran low"};
  }
  return ended.reason == ServerEnded::Reason::killed ? failure_of_exit(128 + SIGKILL, "")
                                                     : Failure{FailureKind::crashed, ended.what()};
}

Sample time_request(DeviceServer& server, const ScriptLine& line, Seconds patience) {
  const std::string body = replay_body(line.request, answer_limit(line), Sampling::its_own);
  const Stopwatch clock;
  const Json reply =
      server.post("/v1/chat/completions", body, {.keep_waiting = [&] { return clock.elapsed() < patience; }});
  if (reply.is_null()) {
    throw TrialFailure(FailureKind::hung, "no answer in " + format_duration(patience));
  }
  return request_sample(reply.at("timings"), clock.elapsed().count() * 1e3, line.answer_tokens);
}

} // namespace

Workload outline_workload(const RequestSummary& summary, int ctx) {
  const int answer = std::max(summary.answer_tokens.value_or(Workload().generate_tokens), 1);
  if (summary.longest_prompt_tokens + answer >= ctx) {
    throw InputError(fmt::format("the request on line {} of --prompts is {} tokens, and with a reply of {} it does not "
                                 "fit in a context of {}",
                                 summary.longest_line, summary.longest_prompt_tokens, answer, ctx),
                     fmt::format("Use --ctx {}, if the model was trained on so many, or shorten that request.",
                                 ((summary.longest_prompt_tokens + answer) / 256 + 1) * 256));
  }
  return {.prompt_tokens = std::max(summary.prompt_tokens, 1),
          .generate_tokens = answer,
          .requests = summary.requests,
          .shared_prefix_tokens = summary.shared_prefix_tokens,
          .shared_prefix = summary.shared_body};
}

Workload complete_workload(const Script& script) {
  Workload outline = script.outline;
  std::vector<double> answers;
  std::vector<double> new_parts;
  for (const ScriptLine& line : script.lines) {
    answers.push_back(line.answer_tokens);
    if (line.new_tokens) {
      new_parts.push_back(*line.new_tokens);
    }
  }
  const auto new_tokens = static_cast<int>(quantile(new_parts, 0.5).value_or(outline.prompt_tokens));
  outline.generate_tokens = std::max(static_cast<int>(quantile(answers, 0.5).value()), 1);
  outline.reused_tokens = outline.prompt_tokens - std::clamp(new_tokens, 1, outline.prompt_tokens);
  return outline;
}

Sample request_sample(const Json& timings, double waited_ms, int answer_tokens) {
  Sample sample{.generate_tokens = timings.at("predicted_n"), .reused_tokens = timings.at("cache_n")};
  sample.prompt_tokens = sample.reused_tokens + timings.at("prompt_n").get<int>();
  // The first token comes with the prompt's last batch, and the server times only those after it.
  const double decode_ms = timings.at("predicted_ms");
  sample.first_token_ms = waited_ms - decode_ms;
  if (answer_tokens <= 1) {
    sample.request_ms = sample.first_token_ms;
  } else if (sample.generate_tokens > 1) {
    sample.request_ms = *sample.first_token_ms + decode_ms / (sample.generate_tokens - 1) * (answer_tokens - 1);
  }
  return sample;
}

void replay_requests(const Device& device, const std::string& model, const Candidate& candidate,
                     std::span<const ScriptLine> lines, Reading& reading) {
  try {
    DeviceServer server(device, usable_build(device.facts, candidate.build), {model, llama_args(candidate.settings)});
    for (size_t index = 0; index < lines.size(); ++index) {
      try {
        reading.requests.push_back(time_request(server, lines[index], patience(device.facts)));
        reading.requests.back().request = static_cast<int>(index);
      } catch (const RequestRefused&) { // NOLINT(bugprone-empty-catch): an answer that cannot be parsed has no timings
      }
    }
    reading.peak_memory_bytes = server.peak_memory_bytes();
  } catch (const ServerEnded& ended) {
    throw TrialFailure(failure_of(ended));
  }
  if (reading.requests.empty()) {
    throw TrialFailure(FailureKind::refused, "llama-server answered every request with an error");
  }
}

} // namespace armdyno
