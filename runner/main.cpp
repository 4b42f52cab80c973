// Answers JSON requests, one to a line, with raw measurements. It decides nothing.

#include "channel.hpp"
#include "operations.hpp"
#include "util/json.hpp"

#include <fstream>
#include <optional>
#include <sys/resource.h>
#include <unistd.h>

namespace armdyno::runner {
namespace {

Hello::Reply greet(const Hello& hello) {
  set_memory_floor(hello.memory_floor_bytes);
  if (hello.profiling) {
    // Fused nodes end together, so their times could not be told apart.
    setenv("GGML_CPU_DISABLE_FUSION", "1", 1);
  }
  capture_log();
  llama_backend_init();
  return {getpid()};
}

Json reply_to(const Json& question, std::optional<Session>& session) {
  const std::string name = question.at("op");
  if (name == Hello::k_name) {
    return greet(question.get<Hello>());
  }
  if (name == MeasureCeilings::k_name) {
    return answer(question.get<MeasureCeilings>());
  }
  if (name == TimeKernel::k_name) {
    return answer(question.get<TimeKernel>());
  }
  if (name == LoadModel::k_name) {
    return session.emplace(question.get<LoadModel>()).load_report();
  }
  if (name == ProfileDecode::k_name) {
    return answer(question.get<ProfileDecode>(), session.value());
  }
  if (name == ScoreTokens::k_name) {
    return session.value().score(question.get<ScoreTokens>());
  }
  return answer(question.get<TimeTurn>(), session.value());
}

} // namespace
} // namespace armdyno::runner

int main() {
  using namespace armdyno;
  using namespace armdyno::runner;
  // adbd's children start as nearly unkillable, so the kernel's last resort would pass over us.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // A crash is a recorded trial, and should leave no core file behind.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  open_channel();
  std::optional<Session> session;
  while (true) {
    try {
      send(reply_to(Json::parse(receive()), session));
    } catch (const TrialFailure& error) {
      send_failure(error.failure);
    } catch (const NotFinite&) {
      send_failure(not_finite_failure());
    } catch (const std::bad_alloc&) {
      send_failure({FailureKind::no_memory, "an allocation failed"});
    } catch (const std::exception& error) {
      send_failure({FailureKind::refused, error.what()});
    }
  }
}
