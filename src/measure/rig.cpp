#include "measure/rig.hpp"

#include "util/json.hpp"

namespace armdyno {

ARMDYNO_DEFINE_JSON(Candidate, model, build, settings)
ARMDYNO_DEFINE_JSON(Probe, prompt_tokens, generate_tokens, depth, prefill_limit_s, decode_limit_s, cached)
ARMDYNO_DEFINE_JSON(Stretch, first, count)
ARMDYNO_DEFINE_JSON(Reading, spent_s, failure, sample, requests, load_ms, peak_memory_bytes, load_log, ceilings, kl,
                    agreement)

bool Candidate::shares_load_with(const Candidate& other) const {
  return model == other.model && build == other.build &&
         only(settings, Invalidates::model) == only(other.settings, Invalidates::model);
}

Candidate Candidate::kernels() const {
  return {model, build, only(settings, [](const Knob& knob) { return knob.arithmetic == Arithmetic::changes; })};
}

Candidate with_default_settings(Candidate candidate) {
  candidate.settings =
      only(candidate.settings, [](const Knob& knob) { return knob.values.empty() || knob.part == Part::request; });
  return candidate;
}

} // namespace armdyno
