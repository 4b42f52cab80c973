#include "measure/script.hpp"

#include "cache/cache.hpp"
#include "cache/file_hash.hpp"
#include "device/server/device_server.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "workload/prompts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>

namespace armdyno {
namespace assets {
extern const std::string_view k_answer_sources;
}
namespace {

// Enough to pair two settings on, and few enough to replay for each.
constexpr size_t k_tuning_requests = 8;

// Of all a server's slots together, to bound the memory.
constexpr int k_most_context = 8192;
constexpr size_t k_least_requests_in_slot = 3;
// A token that is generated alone takes about as long as this many of a prompt.
constexpr double k_cost_of_a_lone_token = 4;

struct Question {
  Request request;
  int most_tokens;
};

Json ask(DeviceServer& server, size_t slot, Question question) {
  question.request.body = request_body(question.request, {{"id_slot", slot}});
  try {
    const Json reply =
        server.post("/v1/chat/completions", replay_body(question.request, question.most_tokens, Sampling::greedy));
    return {{"reply", parse_reply(reply.at("choices").at(0).at("message"))},
            {"answer_tokens", reply.at("timings").at("predicted_n")},
            {"new_tokens", reply.at("timings").at("prompt_n")}};
  } catch (const RequestRefused& refusal) {
    const std::string reason = refusal.error.value("message", "");
    if (refusal.error.value("type", "") != "server_error") {
      throw InputError(fmt::format("llama-server refuses the request on line {}: {}", question.request.line, reason),
                       "Correct that request, or take it out of --prompts.");
    }
    // What the model wrote could not be parsed, which is also all that an app would get.
    return {{"reply", Reply{"(error) " + reason}}, {"answer_tokens", 1}, {"new_tokens", 1}};
  }
}

// Each slot takes a run of neighbours in order, so that all but its first reuse what they would in the app.
Json answers_of(const fs::path& gguf, const std::string& name, const std::vector<Question>& questions,
                const Script& script, KvType kv_type) {
  const size_t slots = slots_for(questions.size(), script.outline, script.ctx);
  Settings settings{.kv_type = kv_type, .ctx = script.ctx * static_cast<int>(slots)};
  Json inputs{file_sha256(gguf), settings, slots};
  for (const auto& [request, most_tokens] : questions) {
    inputs.push_back({request.body, most_tokens});
  }
  return cached_json(CacheKey("answers", assets::k_answer_sources, inputs), [&]() -> Json {
    const Device here = local_device();
    settings.threads = settings.batch_threads = unshared_threads();
    auto arguments = llama_args(settings);
    std::ranges::find(arguments, "-np")[1] = std::to_string(slots);
    DeviceServer server(here, widest_build(here.facts), {here.transport->stage(gguf), arguments});
    Progress progress("Answering your requests with " + name, static_cast<double>(questions.size()));
    std::vector<Json> answers(questions.size());
    std::atomic<bool> failed = false;
    const auto serve = [&](size_t slot) {
      const size_t first = slot * questions.size() / slots;
      try {
        for (size_t index = first; index < (slot + 1) * questions.size() / slots && !failed; ++index) {
          answers[index] = ask(server, slot, questions[index]);
          if (index == first) {
            answers[index]["new_tokens"] = nullptr;
          }
          progress.advance();
        }
      } catch (...) {
        failed = true;
        throw;
      }
    };
    parallel_for(slots, serve, static_cast<int>(slots));
    return answers;
  });
}

std::string reply_text(const Reply& reply) {
  std::string text = reply.text;
  for (const auto& [name, arguments] : reply.tool_calls) {
    text += fmt::format("\n{}({})", name, arguments);
  }
  return std::string(trim(text));
}

std::span<const ScriptLine> judging_lines(const Script& script) {
  return std::span(script.lines).subspan(script.first_judging);
}

} // namespace

// More slots divide the time of generating, and multiply that of the shared prefix, which each computes for itself.
size_t slots_for(size_t requests, const Workload& outline, int ctx) {
  const double generating = k_cost_of_a_lone_token * static_cast<double>(requests) * outline.generate_tokens;
  const auto best = static_cast<size_t>(std::sqrt(generating / (outline.shared_prefix_tokens + 1)));
  return std::max<size_t>(
      1, std::min<size_t>({best, requests / k_least_requests_in_slot, k_most_context / static_cast<size_t>(ctx)}));
}

Script write_script(const fs::path& original, const std::vector<Request>& log, const Workload& outline, int ctx) {
  std::vector<Question> questions;
  std::set<std::string> seen;
  const auto add = [&](const std::vector<Request>& requests, size_t most) {
    for (const Request& request : requests) {
      if (questions.size() < most && seen.insert(request.body).second) {
        questions.push_back({request, max_tokens(request).value_or(k_longest_answer)});
      }
    }
  };
  const SplitPrompts split = split_prompts(log);
  add(split.calibration, k_tuning_requests);
  Script script{.first_judging = static_cast<int>(questions.size()),
                .ctx = ctx,
                .outline = outline,
                .original_sha256 = file_sha256(original)};
  add(split.scored, SIZE_MAX);

  const Json answers = answers_of(original, "the original", questions, script, KvType::f16);
  for (size_t index = 0; index < questions.size(); ++index) {
    const Json& answer = answers.at(index);
    script.lines.push_back({questions[index].request, answer.at("reply"), answer.at("answer_tokens"),
                            answer.at("new_tokens").get<std::optional<int>>()});
  }
  return script;
}

int answer_limit(const ScriptLine& line) {
  return line.answer_tokens + line.answer_tokens / 4 + 8;
}

std::string replay_body(const Request& request, int most_tokens, Sampling sampling) {
  Json changes{{"max_tokens", std::min(most_tokens, max_tokens(request).value_or(most_tokens))}, {"seed", 1}};
  for (const char* key : {"max_completion_tokens", "n_predict", "stream", "stream_options", "n"}) {
    changes[key] = nullptr;
  }
  if (sampling == Sampling::greedy) {
    changes["temperature"] = 0;
  }
  return request_body(request, changes);
}

AnswerCheck compare_replies(const Script& script, const std::vector<Reply>& replies) {
  AnswerCheck check;
  Agreement& count = check.agreement;
  std::vector<Answer> other_wording;
  for (const ScriptLine& line : judging_lines(script)) {
    const Reply& reply = replies.at(count.requests++);
    const auto& expected = line.request.expected;
    const bool same_calls = same_tool_calls(reply, line.original);
    const bool right = expected && is_right(reply, *expected);
    if (same_calls && same_text(reply, line.original)) {
      ++count.same_answers;
    } else {
      (same_calls ? other_wording : check.differences)
          .push_back({last_message(line.request), reply_text(line.original), reply_text(reply)});
    }
    if (!line.original.tool_calls.empty()) {
      ++count.tool_calls;
      count.same_tool_calls += same_calls ? 1 : 0;
      count.lost_tool_calls += same_calls || right ? 0 : 1;
    }
    if (expected) {
      ++count.expected;
      count.right = count.right.value_or(0) + (right ? 1 : 0);
      count.original_right = count.original_right.value_or(0) + (is_right(line.original, *expected) ? 1 : 0);
    }
  }
  check.differences.append_range(other_wording);
  return check;
}

AnswerCheck check_answers(const Script& script, const fs::path& gguf, const std::string& name, KvType kv_type) {
  std::vector<Reply> replies;
  if (kv_type == KvType::f16 && file_sha256(gguf) == script.original_sha256) {
    std::ranges::transform(judging_lines(script), std::back_inserter(replies), &ScriptLine::original);
    return compare_replies(script, replies);
  }
  std::vector<Question> questions;
  for (const ScriptLine& line : judging_lines(script)) {
    // The expected answer must fit too: a token has at least one byte, and a call has markup around it.
    constexpr int markup_tokens = 32;
    const auto& expected = line.request.expected;
    const int for_expected = expected ? static_cast<int>(reply_text(*expected).size()) + markup_tokens : 0;
    const int limit = std::max(answer_limit(line), std::min(for_expected, k_longest_answer));
    questions.push_back({line.request, std::min(limit, max_tokens(line.request).value_or(k_longest_answer))});
  }
  for (const Json& answer : answers_of(gguf, name, questions, script, kv_type)) {
    replies.push_back(answer.at("reply"));
  }
  return compare_replies(script, replies);
}

} // namespace armdyno
