#pragma once

#include "chat/target.hpp"
#include "device/server/device_server.hpp"

namespace armdyno {

constexpr int k_default_chat_port = 8080;

// The run's model on its device, with the page, and a way to it for the user's own programs.
class ChatServer {
public:
  // Starts one, or joins the detached one if that serves the same thing. Without `port`, takes the default or,
  // if that is busy, any.
  ChatServer(ChatTarget target, Lifetime lifetime, std::optional<int> port);

  const ChatTarget& target() const { return m_target; }
  DeviceServer& llama() { return *m_llama; }

  // In tokens: the run's, unless the model was trained on fewer.
  int context() const { return m_context; }
  // A sentence on how to get more, or on why there is no more.
  std::string context_advice() const;

  // As in "http://127.0.0.1:8080". A phone behind another computer's adb has no url().
  std::optional<std::string> url() const;
  std::string url_on_device() const;
  const std::string& key() const { return m_llama->loaded().key; }
  // On this machine, and readable by this user alone.
  fs::path key_file() const;

private:
  bool join_detached(Lifetime lifetime, std::optional<int> port);
  void start(Lifetime lifetime, std::optional<int> port);
  void launch(ServerOptions options, std::optional<int> port);
  void forward(Lifetime lifetime, std::optional<int> port);
  void copy_key(Lifetime lifetime);
  int device_port() const { return m_llama->loaded().port.value_or(0); }

  ChatTarget m_target;
  std::optional<DeviceServer> m_llama;
  int m_context = 0;
  int m_trained_context = 0;
  std::optional<int> m_local_port;
  std::unique_ptr<Process> m_key_remover;
};

// Returns whether a detached server was running.
bool stop_detached_server(const Device& device);

} // namespace armdyno
