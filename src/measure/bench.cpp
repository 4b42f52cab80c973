#include "measure/bench.hpp"

#include "cache/cache.hpp"
#include "measure/device_rig.hpp"
#include "measure/lab.hpp"
#include "measure/placement.hpp"
#include "measure/validity.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"

#include <set>

namespace armdyno {
namespace assets {
extern const std::string_view k_kernel_timing_sources;
}
namespace {

KernelTime predict_kernel(const Kernel& kernel) {
  // A mid-range phone: decode is bound by memory, prefill by arithmetic that wider types do more slowly.
  constexpr double bytes_per_us = 10e3;
  constexpr double prefill_reuse = 6;
  const double decode_us = static_cast<double>(ggml_row_size(kernel.type, kernel.columns) * kernel.rows) / bytes_per_us;
  return {decode_us, decode_us / prefill_reuse};
}

struct Timings {
  KernelTimes times;
  bool trustworthy = false; // every kernel had an undisturbed pass
};

// Several passes, keeping each kernel's best, since a disturbance only ever adds time.
Timings time_kernels(const Device& device, const std::vector<Kernel>& kernels) {
  constexpr int passes = 3;
  constexpr Seconds enough{45};
  constexpr int64_t batch_work = 1'000'000'000;
  const Placement placement = fast_cores(device.facts);
  RunnerProcess runner(device, widest_build(device.facts));
  Progress progress("Timing kernels on " + device.facts.name, static_cast<double>(passes * kernels.size()));
  KernelTimes times;
  std::set<Kernel> undisturbed;
  const Stopwatch clock;
  for (int pass = 0; pass < passes && clock.elapsed() < enough; ++pass) {
    for (const Kernel& kernel : kernels) {
      const int batch = kernel.columns * kernel.rows * 64 > batch_work ? 64 : 256;
      const auto [now, usage] = runner.ask(TimeKernel{kernel, batch, placement.threads, placement.cpus});
      KernelTime& best = times.try_emplace(kernel, now).first->second;
      best = {std::min(best.decode_us, now.decode_us), std::min(best.prefill_us, now.prefill_us)};
      if (disturbance(usage, placement.threads) == Flaw::none) {
        undisturbed.insert(kernel);
      }
      progress.advance();
    }
  }
  return {times, undisturbed.size() == times.size()};
}

} // namespace

Settings default_settings(const DeviceFacts& facts, int ctx) {
  return placed({.ctx = ctx}, fast_cores(facts), fast_cores(facts), facts);
}

QuickMeasurement measure_quickly(const Device& device, const fs::path& gguf) {
  constexpr int samples = 3;
  const Subjects subjects{{gguf.stem(), describe_subject(gguf.stem(), "given", gguf)}};
  DeviceRig rig(device, subjects, {});
  Lab lab(rig, device.facts, subjects, {}, 1);
  const Candidate candidate{gguf.stem(), widest_build(device.facts).name, default_settings(device.facts, 512)};
  Progress progress("Timing " + gguf.filename().string(), samples);
  for (int sample = 0; sample < samples && (sample == 0 || lab.has_speeds()); ++sample) {
    lab.run_block({candidate}, [&](auto&) { return lab.short_probe(Part::turn); }, Phase::final);
    progress.advance();
  }
  return {lab.trials().at(0), lab.ceilings(candidate.model)};
}

KernelTimes measure_kernels(const Device& device, const std::vector<Kernel>& kernels) {
  KernelTimes times;
  if (device.facts.emulated) {
    for (const Kernel& kernel : kernels) {
      times[kernel] = predict_kernel(kernel);
    }
    return times;
  }
  const DeviceFacts& facts = device.facts;
  const CacheKey key("kernels", assets::k_kernel_timing_sources,
                     {facts.name, facts.soc, facts.features, facts.usable_cpus, kernels});
  const auto measure = [&] {
    const auto [measured, trustworthy] = time_kernels(device, kernels);
    if (!trustworthy) {
      note(fmt::format("Other programs kept {} busy, so the choice of types may not be the fastest.", facts.name));
    }
    return Json{{"times", measured}, {"trustworthy", trustworthy}};
  };
  try {
    return cached_json(key, measure, [](const Json& saved) { return saved.at("trustworthy") == true; }).at("times");
  } catch (const TrialFailure& failure) {
    throw SystemError(fmt::format("cannot time kernels on {}: {}", device.facts.name, failure.what()),
                      "Close other apps on the device and run the command again.");
  }
}

} // namespace armdyno
