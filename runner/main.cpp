// Answers JSON requests, one to a line, with raw measurements. It decides nothing.

#include "channel.hpp"
#include "operations.hpp"

#include <fstream>
#include <optional>
#include <sys/resource.h>
#include <unistd.h>

namespace armdyno::runner {
namespace {

Json answer(std::optional<Session>& session, const Json& request) {
  const std::string operation = request.at("op");
  if (operation == "hello") {
    set_memory_floor(request.at("memory_floor_bytes"));
    if (request.at("profiling")) {
      // Fused nodes end together, so their times could not be told apart.
      setenv("GGML_CPU_DISABLE_FUSION", "1", 1);
    }
    capture_log();
    llama_backend_init();
    return {{"pid", getpid()}};
  }
  if (operation == "ceilings") {
    return measure_ceilings(request);
  }
  if (operation == "kernel") {
    return time_kernel(request);
  }
  if (operation == "load") {
    return session.emplace(request).load_report();
  }
  if (operation == "profile") {
    return profile(session.value(), request);
  }
  session.value().apply(request.at("settings"));
  return operation == "score" ? score(*session, request) : time_turn(*session, request);
}

} // namespace
} // namespace armdyno::runner

int main() {
  using namespace armdyno::runner;
  // adbd's children start as nearly unkillable, so under pressure the kernel would take the user's apps first.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // A crash is a recorded trial, and should leave no core file behind.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  open_channel();
  std::optional<Session> session;
  while (true) {
    Json reply;
    try {
      reply = answer(session, Json::parse(receive()));
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    send(reply.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
}
