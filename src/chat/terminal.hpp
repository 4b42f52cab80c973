#pragma once

#include "chat/conversation.hpp"

namespace armdyno {

// Takes the answer's text, piece by piece. Thinking and figures go to standard error.
using Printer = std::function<void(std::string_view)>;

// Streams one answer.
ChatReply answer_prompt(ChatServer& server, const std::string& prompt, const Printer& print);

// Converses until Ctrl-D or /exit. Ctrl-C stops an answer; between answers it is an interrupt.
void chat_in_terminal(ChatServer& server, const Printer& print);

} // namespace armdyno
