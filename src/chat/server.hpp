#pragma once

#include "chat/server_folder.hpp"
#include "chat/target.hpp"

namespace armdyno {

constexpr int k_default_chat_port = 8080;

enum class Lifetime { attached, detached };

// llama.cpp's server on a device, ready to answer, on loopback and behind a random key.
class ChatServer {
public:
  // Starts one, or joins the detached one if that serves the same thing. Without `port`, takes the default or,
  // if that is busy, any. One that was started attached ends with this object, or with this process.
  ChatServer(ChatTarget target, Lifetime lifetime, std::optional<int> port);
  ~ChatServer();

  const ChatTarget& target() const { return m_target; }
  // As in "http://127.0.0.1:8080". A detached server on a phone behind another computer's adb has no url().
  std::optional<std::string> url() const;
  std::string url_on_device() const;
  const std::string& key() const { return m_key; }
  // On this machine, and readable by this user alone.
  fs::path key_file() const;
  std::optional<uint64_t> memory_bytes() const;

  // Cheap enough to call often. Throws SystemError, naming the cause, once the server or the phone is gone.
  void check_alive();
  // After a failed request: throws the SystemError that best explains it.
  [[noreturn]] void explain_failure(const std::string& symptom) const;

private:
  bool join_detached(Lifetime lifetime, std::optional<int> port);
  void start(Lifetime lifetime, std::optional<int> port);
  bool supervisor_ended();
  bool wait_until_ready();
  void connect(Lifetime lifetime, std::optional<int> port);
  void stop_if_ours() noexcept;

  ChatTarget m_target;
  std::optional<ServerFolder> m_folder;
  bool m_must_stop = false;
  std::unique_ptr<Process> m_supervisor; // if attached
  std::unique_ptr<Process> m_janitor;
  Stopwatch m_since_check;
  std::string m_key;
  int m_device_port = 0;
  std::optional<int> m_local_port;
};

// Returns whether a detached server was running.
bool stop_detached_server(const Device& device);

} // namespace armdyno
