#include "results/trial.hpp"

#include "util/json.hpp"

namespace armdyno {

ARMDYNO_DEFINE_JSON(Interval, low, high)
ARMDYNO_DEFINE_JSON(Sample, phase, block, at_s, prompt_tokens, generate_tokens, prefill_tok_s, decode_tok_s,
                    first_token_ms, request, reused_tokens, request_ms, temperature_c, clock_khz, clock_limit_khz,
                    awake, battery_saver, ran_on_cpus, discarded)
ARMDYNO_DEFINE_JSON(Ratio, value, interval, verdict)

namespace fields {
ARMDYNO_DEFINE_JSON(Trial, device, model, build, settings, failure, misses, emulated, prefill_tok_s, decode_tok_s,
                    turn_s, prefill_interval_tok_s, decode_interval_tok_s, turn_interval_s, sustained_prefill_tok_s,
                    sustained_decode_tok_s, sustained_s, first_token_ms, slow_first_token_ms, request_ms,
                    slow_request_ms, cold_first_token_ms, cold_request_ms, load_ms, peak_memory_bytes, file_bytes, kl,
                    kl_on_device, agreement, bandwidth_share, compute_share, load_log, samples)
}

void to_json(Json& json, const Trial& value) {
  fields::to_json(json, value);
  json["status"] = value.status();
}

void from_json(const Json& json, Trial& value) {
  fields::from_json(json, value);
  // The first release saved a failure only in words.
  if (const std::string status = json.value("status", "ok"); !value.failure && status != "ok") {
    value.failure = {FailureKind::refused, status};
  }
}

} // namespace armdyno
