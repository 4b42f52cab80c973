#include "measure/rig.hpp"

#include "util/json.hpp"

namespace armdyno {

ARMDYNO_DEFINE_JSON(Candidate, model, build, settings)
ARMDYNO_DEFINE_JSON(Probe, prompt_tokens, generate_tokens, depth, prefill_limit_s, decode_limit_s)
ARMDYNO_DEFINE_JSON(Reading, spent_s, failure, sample, load_ms, peak_memory_bytes, load_log, ceilings, kl)

bool Candidate::shares_load_with(const Candidate& other) const {
  return model == other.model && build == other.build && settings.mmap == other.settings.mmap &&
         settings.repack == other.settings.repack;
}

} // namespace armdyno
