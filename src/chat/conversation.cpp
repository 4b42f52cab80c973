#include "chat/conversation.hpp"

namespace armdyno {

std::string Conversation::request_body(const std::string& message) const {
  auto request = m_server.target().prefix.body();
  for (const auto& [question, answer] : m_turns) {
    add_message(request, "user", question);
    add_message(request, "assistant", answer);
  }
  add_message(request, "user", message);
  request["stream"] = true;
  request["timings_per_token"] = true;
  return request_text(request);
}

ChatReply Conversation::ask(const std::string& message, const Listener& listener) {
  ChatReply reply;
  const Stopwatch clock;
  const auto on_event = [&](const Json& event) {
    add_event(event, reply);
    if (!reply.first_token_ms && !(reply.text.empty() && reply.thinking.empty() && reply.tool_calls.empty())) {
      reply.first_token_ms = 1000 * clock.elapsed().count();
    }
  };
  try {
    m_server.llama().post("/v1/chat/completions", request_body(message), {on_event, [&] { return listener(reply); }});
  } catch (const RequestRefused& refusal) {
    const Json& error = refusal.error;
    if (error.value("type", "") == "exceed_context_size_error") {
      throw ContextFull(fmt::format("the context is full: this needs {} tokens, and there is room for {}",
                                    error.at("n_prompt_tokens").dump(), error.at("n_ctx").dump()),
                        "Shorten the message. " + m_server.context_advice());
    }
    throw;
  }
  if (m_server.target().device.facts.emulated) {
    reply.first_token_ms = reply.decode_tok_s = std::nullopt;
  }
  if (!reply.text.empty()) {
    m_turns.emplace_back(message, reply.text);
  }
  return reply;
}

} // namespace armdyno
