#include "operations.hpp"
#include "quantize/log_probs.hpp"
#include "system_counters.hpp"

namespace armdyno::runner {
namespace {

template <typename Work> Json timed(Work work, std::set<int>& cpus) {
  const Usage before = read_usage();
  const double start = now_ms();
  const int tokens = work(start);
  const double elapsed = now_ms() - start;
  cpus.merge(cpus_in_use());
  const Usage after = read_usage();
  const double own_ms = after.own_cpu_ms - before.own_cpu_ms;
  return {{"tokens", tokens},
          {"ms", elapsed},
          {"own_cpu_ms", own_ms},
          {"other_cpu_ms", after.all_cpu_ms - before.all_cpu_ms - own_ms},
          {"major_faults", after.major_faults - before.major_faults}};
}

} // namespace

Json time_turn(Session& session, const Json& request) {
  const int prompt = request.at("prompt");
  const int generate = request.at("generate");
  const double decode_limit_ms = request.at("decode_limit_ms");
  const auto prefill = [&](double /*start*/) {
    session.evaluate(prompt);
    return prompt;
  };
  const auto decode = [&](double start) {
    int done = 0;
    for (; done < generate && (done == 0 || now_ms() - start < decode_limit_ms); ++done) {
      session.evaluate(1);
    }
    return done;
  };

  Json reply;
  std::set<int> cpus;
  session.forget();
  if (prompt > 0) {
    reply["prefill"] = timed(prefill, cpus);
  }
  if (generate > 0) {
    session.deepen_to(request.at("depth"));
    reply["decode"] = timed(decode, cpus);
  }
  reply["cpus"] = cpus;
  reply["peak_memory_bytes"] = session.peak_memory_bytes();
  return reply;
}

Json score(Session& session, const Json& request) {
  const ScoreAnswer answer =
      score_tokens(session.context(), {request.at("tokens"), request.at("first_scored"), request.at("probes")});
  return {{"log_probs", answer.log_probs}, {"best", answer.best}};
}

} // namespace armdyno::runner
