#include "measure/validity.hpp"

#include "util/json.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {

ARMDYNO_DEFINE_JSON(PartUsage, tokens, ms, own_cpu_ms, other_cpu_ms, major_faults)

std::string why_disturbed(const PartUsage& usage, int threads) {
  constexpr long harmless_faults = 16;
  constexpr double counter_noise_ms = 30; // /proc/stat counts each CPU in 10 ms ticks
  if (usage.major_faults > harmless_faults) {
    return "the model was being paged in from storage or swap";
  }
  // ggml's threads spin, so each should have had a CPU throughout. If they did not while nothing else ran, the
  // settings are at fault and the sample is true.
  const double missing_ms = threads * usage.ms - usage.own_cpu_ms;
  const bool crowded_out = missing_ms > 0.15 * usage.ms && usage.other_cpu_ms > 0.15 * usage.ms + counter_noise_ms;
  return std::string(crowded_out ? k_other_load : "");
}

std::string why_impossible(const Sample& sample, const Subject& subject, const Ceilings& ceilings) {
  // The ceilings are measurements too, and caches serve a model better than a plain stream.
  constexpr double allowance = 1.5;
  if (bandwidth_share(subject, sample.decode_tok_s.value_or(0), ceilings) > allowance) {
    return "impossible: faster than memory can be read";
  }
  if (compute_share(subject, sample.prefill_tok_s.value_or(0), ceilings) > allowance) {
    return "impossible: faster than the CPU can multiply";
  }
  return "";
}

std::string why_kleidiai_unproven(const std::vector<std::string>& load_log) {
  const bool has_kernel = std::ranges::any_of(load_log, [](auto& line) { return contains(line, "kleidiai: primary"); });
  const bool has_weights =
      std::ranges::any_of(load_log, [](auto& line) { return contains(line, "CPU_KLEIDIAI model buffer size"); });
  return has_kernel && has_weights ? "" : "not used: KleidiAI took none of this file's weights";
}

} // namespace armdyno
