#include "operations.hpp"
#include "protocol/log_probs.hpp"
#include "timed.hpp"

namespace armdyno::runner {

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
