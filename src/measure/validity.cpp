#include "measure/validity.hpp"

#include "util/text.hpp"

#include <algorithm>

namespace armdyno {

Flaw disturbance(const PartUsage& usage, int threads) {
  constexpr long harmless_faults = 16;
  constexpr double counter_noise_ms = 30; // /proc/stat counts each CPU in 10 ms ticks
  if (usage.major_faults > harmless_faults) {
    return Flaw::paging;
  }
  // ggml's threads spin, so each should have had a CPU throughout. If they did not while nothing else ran, the
  // settings are at fault and the sample is true.
  const double missing_ms = threads * usage.ms - usage.own_cpu_ms;
  const bool crowded_out = missing_ms > 0.15 * usage.ms && usage.other_cpu_ms > 0.15 * usage.ms + counter_noise_ms;
  return crowded_out ? Flaw::other_load : Flaw::none;
}

Flaw misplacement(const std::vector<int>& ran_on_cpus, const Settings& settings) {
  const auto is_given = [&](int cpu) {
    return settings.cpus.empty() ||
           std::ranges::count(settings.cpus, cpu) + std::ranges::count(settings.batch_cpus, cpu) > 0;
  };
  return std::ranges::all_of(ran_on_cpus, is_given) ? Flaw::none : Flaw::misplaced;
}

Flaw impossibility(const Sample& sample, const Subject& subject, const Ceilings& ceilings) {
  // The ceilings are measurements too, and caches serve a model better than a plain stream.
  constexpr double allowance = 1.5;
  if (bandwidth_share(subject, sample.decode_tok_s.value_or(0), ceilings) > allowance) {
    return Flaw::above_bandwidth;
  }
  if (compute_share(subject, sample.prefill_tok_s.value_or(0), ceilings) > allowance) {
    return Flaw::above_multiply_rate;
  }
  return Flaw::none;
}

std::string kleidiai_kernel(const std::vector<std::string>& load_log) {
  const auto line = std::ranges::find_if(load_log, [](auto& each) { return each.contains("kleidiai: primary"); });
  return line == load_log.end() ? "" : std::string(words(*line).back());
}

std::optional<Failure> why_kleidiai_unproven(const Build& build, const std::vector<std::string>& load_log) {
  if (!build.kleidiai) {
    return std::nullopt;
  }
  const std::string kernel = kleidiai_kernel(load_log);
  if (kernel.empty() ||
      std::ranges::none_of(load_log, [](auto& line) { return line.contains("CPU_KLEIDIAI model buffer size"); })) {
    return Failure{FailureKind::not_used, "KleidiAI took none of this file's weights"};
  }
  if (kernel != "DOTPROD" && !std::ranges::contains(build.features, "i8mm")) {
    return Failure{FailureKind::not_used, "KleidiAI chose its " + kernel + " kernels, which the i8mm build measures"};
  }
  return std::nullopt;
}

} // namespace armdyno
