#include "operations.hpp"
#include "timed.hpp"

namespace armdyno::runner {

TimeTurn::Reply answer(const TimeTurn& question, Session& session) {
  const auto prefill = [&](double /*start*/) {
    session.evaluate(question.prompt);
    return question.prompt;
  };
  const auto decode = [&](double start) {
    int done = 0;
    for (; done < question.generate && (done == 0 || now_ms() - start < question.decode_limit_ms); ++done) {
      session.evaluate(1);
    }
    return done;
  };

  TimeTurn::Reply reply;
  std::set<int> cpus;
  session.apply(question.settings);
  session.forget();
  if (question.prompt > 0) {
    session.deepen_to(question.cached);
    reply.prefill = timed(prefill, cpus);
  }
  if (question.generate > 0) {
    session.deepen_to(question.depth);
    reply.decode = timed(decode, cpus);
  }
  reply.cpus.assign(cpus.begin(), cpus.end());
  reply.peak_memory_bytes = session.peak_memory_bytes();
  return reply;
}

} // namespace armdyno::runner
