#pragma once

#include "session.hpp"

// The requests that the runner answers. Each takes the request and returns the reply.
namespace armdyno::runner {

// Times `prompt` tokens of prefill, then up to `generate` tokens of decode from `depth` or deeper.
Json time_turn(Session& session, const Json& request);
// Answers a ScoreQuery.
Json score(Session& session, const Json& request);
// Times each node of `generate` decoded tokens at `depth`.
Json profile(Session& session, const Json& request);

// These need no model.
// Reading `bytes` of memory, and multiplying in registers, on every one of `cpus` at once.
Json measure_ceilings(const Json& request);
// One matrix product of `type`, `columns` and `rows`, for one token and for `batch`.
Json time_kernel(const Json& request);

} // namespace armdyno::runner
