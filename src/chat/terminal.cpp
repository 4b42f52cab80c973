#include "chat/terminal.hpp"

#include "chat/prompt_input.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <atomic>
#include <csignal>
#include <cstdio>

namespace armdyno {
namespace {

constexpr const char* k_help = "Type a message. /new starts again, Ctrl-C stops an answer, and Ctrl-D or /exit leaves.";

// Such as /help, or a slip. A path or a sentence is a message.
bool looks_like_command(const std::string& message) {
  return message.starts_with('/') && message.find_first_of("/ \n", 1) == std::string::npos;
}

std::atomic<bool> stop_pressed{false};

// While one is alive, Ctrl-C sets stop_pressed in place of ending the program.
class ScopedStopKey {
public:
  ScopedStopKey() {
    struct sigaction action{};
    action.sa_handler = [](int /*number*/) { stop_pressed = true; };
    action.sa_flags = SA_RESTART;
    stop_pressed = false;
    sigaction(SIGINT, &action, &m_before);
  }
  ~ScopedStopKey() { sigaction(SIGINT, &m_before, nullptr); }
  ScopedStopKey(const ScopedStopKey&) = delete;
  ScopedStopKey& operator=(const ScopedStopKey&) = delete;

private:
  struct sigaction m_before{};
};

std::string figures(ChatServer& server, const ChatReply& reply) {
  std::vector<std::string> parts;
  if (reply.finish_reason.empty()) {
    parts.emplace_back("stopped");
  }
  if (server.target().device.facts.emulated) {
    parts.emplace_back("emulated");
  }
  if (reply.first_token_ms) {
    parts.push_back(fmt::format("first token {:.2f} s", *reply.first_token_ms / 1000));
  }
  if (reply.decode_tok_s) {
    parts.push_back(fmt::format("{:.1f} tok/s", *reply.decode_tok_s));
  }
  if (const auto memory = server.llama().memory_bytes()) {
    parts.push_back(format_bytes(*memory));
  }
  if (reply.prompt_tokens > 0) {
    parts.push_back(
        fmt::format("{} of {} tokens used", reply.prompt_tokens + reply.generated_tokens, server.context()));
  }
  return "[" + join(parts, ", ") + "]";
}

ChatReply stream_answer(ChatServer& server, Conversation& conversation, const std::string& message,
                        const Printer& print) {
  size_t thought = 0;
  size_t printed = 0;
  const auto show = [&](const ChatReply& reply) {
    std::fputs(printable(reply.thinking.substr(std::exchange(thought, reply.thinking.size()))).c_str(), stderr);
    if (printed == 0 && thought > 0 && !reply.text.empty()) {
      note("\n");
    }
    print(std::string_view(reply.text).substr(std::exchange(printed, reply.text.size())));
    return !stop_pressed;
  };
  ChatReply reply;
  try {
    reply = conversation.ask(message, show);
  } catch (...) {
    print(printed > 0 ? "\n" : "");
    throw;
  }
  for (const auto& call : reply.tool_calls) {
    print(fmt::format("{}{}({})", printed++ > 0 ? "\n" : "", call.name, call.arguments));
  }
  print("\n");
  note(figures(server, reply));
  if (reply.finish_reason == "length") {
    note("The context is full, so the answer was cut short. " + server.context_advice());
  }
  return reply;
}

} // namespace

ChatReply answer_prompt(ChatServer& server, const std::string& prompt, const Printer& print) {
  Conversation conversation(server);
  return stream_answer(server, conversation, prompt, print);
}

void chat_in_terminal(ChatServer& server, const Printer& print) {
  note(k_help);
  Conversation conversation(server);
  while (true) {
    print("\n> ");
    const auto message = read_typed_message([&] { server.llama().check_alive(); });
    if (!message || message == "/exit") {
      print(message ? "" : "\n");
      return;
    }
    if (message == "/new") {
      conversation.clear();
    } else if (looks_like_command(*message)) {
      note(k_help);
    } else if (!message->empty()) {
      try {
        const ScopedStopKey stop_key;
        stream_answer(server, conversation, *message, print);
      } catch (const ContextFull& full) {
        note(fmt::format("armdyno: {}\nType /new to start again. {}", full.what(), full.remedy()));
      }
    }
  }
}

} // namespace armdyno
