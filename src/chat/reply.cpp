#include "chat/reply.hpp"

#include "device/server/events.hpp"

#include <algorithm>

namespace armdyno {
namespace {

constexpr double k_most_tokens = 1e8;

std::string text_at(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<std::string>() : "";
}

int count_at(const Json& timings, const char* key) {
  return static_cast<int>(std::clamp(timings.value(key, 0.0), 0.0, k_most_tokens));
}

void read_event(const Json& event, ChatReply& reply) {
  for (const auto& choice : event.at("choices")) {
    reply.text += text_at(choice.at("delta"), "content");
    reply.thinking += text_at(choice.at("delta"), "reasoning_content");
    for (const auto& piece : choice.at("delta").value("tool_calls", Json::array())) {
      if (reply.tool_calls.size() <= piece.at("index").get<size_t>()) {
        reply.tool_calls.emplace_back();
      }
      reply.tool_calls.back().name += text_at(piece.at("function"), "name");
      reply.tool_calls.back().arguments += text_at(piece.at("function"), "arguments");
    }
    reply.finish_reason += text_at(choice, "finish_reason");
  }
  if (const auto timings = event.find("timings"); timings != event.end()) {
    reply.reused_tokens = count_at(*timings, "cache_n");
    reply.prompt_tokens = reply.reused_tokens + count_at(*timings, "prompt_n");
    reply.generated_tokens = count_at(*timings, "predicted_n");
    if (reply.generated_tokens > 1) {
      reply.decode_tok_s = timings->at("predicted_per_second").get<double>();
    }
  }
}

} // namespace

ARMDYNO_DEFINE_JSON(ChatToolCall, name, arguments)

void add_event(const Json& event, ChatReply& reply) {
  try {
    read_event(event, reply);
  } catch (const Json::exception& error) {
    throw senseless_reply(error);
  }
}

} // namespace armdyno
