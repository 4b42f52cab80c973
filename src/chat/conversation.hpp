#pragma once

#include "chat/reply.hpp"
#include "chat/server.hpp"

#include <functional>

namespace armdyno {

// The messages so far, after the run's shared prefix, and the requests that add to them.
class Conversation {
public:
  // Sees the reply as it grows, and also several times a second. Returning false stops the reply there.
  using Listener = std::function<bool(const ChatReply&)>;

  explicit Conversation(ChatServer& server) : m_server(server) {}

  // A message that gets no text in reply is left out of the conversation. On an emulated device the reply has no
  // timings. Throws ContextFull, or SystemError if the server or the phone is lost.
  ChatReply ask(const std::string& message, const Listener& listener);
  void clear() { m_turns.clear(); }

private:
  std::string request_body(const std::string& message) const;

  ChatServer& m_server;
  std::vector<std::pair<std::string, std::string>> m_turns;
};

} // namespace armdyno
