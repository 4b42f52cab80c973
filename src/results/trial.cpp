#include "results/trial.hpp"

#include "util/json.hpp"

namespace armdyno {

NLOHMANN_JSON_SERIALIZE_ENUM(Verdict, {{Verdict::tie, "tie"}, {Verdict::faster, "faster"}, {Verdict::slower, "slower"}})

ARMDYNO_DEFINE_JSON(Interval, low, high)
ARMDYNO_DEFINE_JSON(Sample, phase, block, at_s, prompt_tokens, generate_tokens, prefill_tok_s, decode_tok_s,
                    first_token_ms, temperature_c, clock_khz, ran_on_cpus, discarded)
ARMDYNO_DEFINE_JSON(Trial, device, model, build, settings, status, emulated, prefill_tok_s, decode_tok_s, turn_s,
                    prefill_interval_tok_s, decode_interval_tok_s, turn_interval_s, sustained_prefill_tok_s,
                    sustained_decode_tok_s, sustained_s, first_token_ms, load_ms, peak_memory_bytes, file_bytes, kl,
                    kl_on_device, bandwidth_share, compute_share, load_log, samples)
ARMDYNO_DEFINE_JSON(Ratio, value, interval, verdict)
ARMDYNO_DEFINE_JSON(Ceilings, memory_gb_s, multiply_gop_s)

} // namespace armdyno
