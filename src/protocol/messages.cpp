#include "protocol/messages.hpp"

#include "util/json.hpp"

namespace armdyno {

ARMDYNO_DEFINE_JSON(PartUsage, tokens, ms, own_cpu_ms, other_cpu_ms, major_faults)
ARMDYNO_DEFINE_JSON(Ceilings, memory_gb_s, multiply_gop_s)
ARMDYNO_DEFINE_JSON(Hello, memory_floor_bytes, profiling)
ARMDYNO_DEFINE_JSON(Hello::Reply, pid)
ARMDYNO_DEFINE_JSON(MeasureCeilings, bytes, cpus, fast_cpus)
ARMDYNO_DEFINE_JSON(Kernel, type, columns, rows)
ARMDYNO_DEFINE_JSON(KernelTime, decode_us, prefill_us)
ARMDYNO_DEFINE_JSON(TimeKernel, kernel, batch, threads, cpus)
ARMDYNO_DEFINE_JSON(TimeKernel::Reply, time, usage)
ARMDYNO_DEFINE_JSON(LoadModel, path, settings)
ARMDYNO_DEFINE_JSON(LoadModel::Reply, load_ms, log)
ARMDYNO_DEFINE_JSON(TimeTurn, settings, cached, prompt, generate, depth, decode_limit_ms)
ARMDYNO_DEFINE_JSON(TimeTurn::Reply, prefill, decode, cpus, peak_memory_bytes)
ARMDYNO_DEFINE_JSON(ScoreQuery, tokens, first_scored, probes)
ARMDYNO_DEFINE_JSON(ScoreAnswer, log_probs, best)
ARMDYNO_DEFINE_JSON(ScoreTokens, settings, query)
ARMDYNO_DEFINE_JSON(GraphNode, op, tensor, type, buffer, us)
ARMDYNO_DEFINE_JSON(ProfileDecode, settings, depth, generate)
ARMDYNO_DEFINE_JSON(ProfileDecode::Reply, token_us, barrier_us, nodes, cache_misses)

} // namespace armdyno
