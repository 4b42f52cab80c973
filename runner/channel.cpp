#include "channel.hpp"

#include "system_counters.hpp"
#include "util/json.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <poll.h>
#include <thread>
#include <unistd.h>

namespace armdyno::runner {
namespace {

constexpr int k_memory_check_ms = 100;
constexpr std::chrono::hours k_longest_silence{1};

std::mutex input_mutex;
std::condition_variable line_arrived;
std::string input;
std::atomic<uint64_t> memory_floor = 0;

void guard_memory() {
  const uint64_t floor = memory_floor;
  if (floor != 0 && available_memory_bytes().value_or(floor) < floor) {
    send_failure({FailureKind::no_memory, "free memory ran low"});
    _exit(0);
  }
}

void watch_input() {
  std::array<char, 1U << 16U> buffer;
  auto last_heard = std::chrono::steady_clock::now();
  while (std::chrono::steady_clock::now() - last_heard < k_longest_silence) {
    pollfd readable{STDIN_FILENO, POLLIN, 0};
    if (poll(&readable, 1, k_memory_check_ms) <= 0) {
      guard_memory();
      continue;
    }
    const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count <= 0) {
      break;
    }
    last_heard = std::chrono::steady_clock::now();
    const std::scoped_lock lock(input_mutex);
    input.append(buffer.data(), count);
    line_arrived.notify_one();
  }
  _exit(0);
}

} // namespace

void open_channel() {
  std::thread(watch_input).detach();
}

void set_memory_floor(uint64_t bytes) {
  memory_floor = bytes;
}

std::string receive() {
  std::unique_lock lock(input_mutex);
  line_arrived.wait(lock, [] { return input.find('\n') != std::string::npos; });
  auto line = input.substr(0, input.find('\n'));
  input.erase(0, line.size() + 1);
  return line;
}

void send_failure(const Failure& failure) {
  send({{"failure", failure}});
}

void send(const Json& reply) {
  std::puts(reply.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
  std::fflush(stdout);
}

} // namespace armdyno::runner
