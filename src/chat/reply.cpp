#include "chat/reply.hpp"

#include "util/json.hpp"

#include <algorithm>

namespace armdyno {
namespace {

constexpr const char* k_try_again = "Send the message again, or start `armdyno chat` afresh.";
constexpr double k_most_tokens = 1e8;

[[noreturn]] void throw_server_error(const Json& error) {
  if (error.value("type", "") == "exceed_context_size_error") {
    throw ContextFull(fmt::format("the context is full: this needs {} tokens, and there is room for {}",
                                  error.at("n_prompt_tokens").dump(), error.at("n_ctx").dump()),
                      "Shorten the message, or tune with a larger --ctx.");
  }
  throw SystemError("the server failed: " + error.value("message", "it gave no reason"), k_try_again);
}

std::string text_at(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<std::string>() : "";
}

int count_at(const Json& timings, const char* key) {
  return static_cast<int>(std::clamp(timings.value(key, 0.0), 0.0, k_most_tokens));
}

void add_event(const Json& event, Reply& reply) {
  if (event.contains("error")) {
    throw_server_error(event["error"]);
  }
  for (const auto& choice : event.at("choices")) {
    reply.text += text_at(choice.at("delta"), "content");
    reply.thinking += text_at(choice.at("delta"), "reasoning_content");
    reply.finish_reason += text_at(choice, "finish_reason");
  }
  if (const auto timings = event.find("timings"); timings != event.end()) {
    reply.prompt_tokens = count_at(*timings, "cache_n") + count_at(*timings, "prompt_n");
    reply.generated_tokens = count_at(*timings, "predicted_n");
    if (reply.generated_tokens > 1) {
      reply.decode_tok_s = timings->at("predicted_per_second").get<double>();
    }
  }
}

} // namespace

void ReplyParser::feed(std::string_view bytes) {
  for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
    take_line(std::exchange(m_pending, {}).append(bytes.substr(0, end)));
  }
  m_pending += bytes;
}

void ReplyParser::take_line(std::string_view line) {
  constexpr std::string_view prefix = "data: ";
  if (line.starts_with(prefix)) {
    line.remove_prefix(prefix.size());
  }
  if (!line.starts_with('{')) {
    return;
  }
  try {
    add_event(parse_json(line, "the server's reply"), m_reply);
  } catch (const ContextFull&) {
    throw;
  } catch (const SystemError&) {
    throw;
  } catch (const std::exception& error) {
    throw SystemError(fmt::format("the server's reply makes no sense: {}", error.what()), k_try_again);
  }
}

} // namespace armdyno
