#include "measure/bench.hpp"

#include "cache/cache.hpp"
#include "device/lease.hpp"
#include "measure/device_rig.hpp"
#include "measure/lab.hpp"
#include "measure/placement.hpp"
#include "measure/validity.hpp"
#include "util/json.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <bit>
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
Timings time_kernels(const Device& device, const Build& build, const Placement& placement,
                     const std::vector<Kernel>& kernels, int batch) {
  constexpr int passes = 3;
  constexpr Seconds enough{45};
  constexpr int64_t batch_work = 1'000'000'000;
  RunnerProcess runner(device, build);
  Progress progress(fmt::format("Timing kernels of {} on {}", build.name, device.facts.name),
                    static_cast<double>(passes * kernels.size()));
  KernelTimes times;
  std::set<Kernel> undisturbed;
  const Stopwatch clock;
  for (int pass = 0; pass < passes && clock.elapsed() < enough; ++pass) {
    for (const Kernel& kernel : kernels) {
      const int tokens = kernel.columns * kernel.rows * 64 > batch_work ? std::min(batch, 64) : batch;
      const auto [now, usage] = runner.ask(TimeKernel{kernel, tokens, placement.threads, placement.cpus});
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

KernelTimes trusted_times(const Device& device, const Build& build, const std::vector<Kernel>& kernels, int batch) {
  const DeviceFacts& facts = device.facts;
  Placement placement = fast_cores(facts);
  if (device.transport->is_this_machine()) {
    placement.threads = std::min(placement.threads, unshared_threads());
  }
  const CacheKey key(
      "kernels", assets::k_kernel_timing_sources,
      {facts.name, facts.soc, facts.features, facts.usable_cpus, placement.threads, build.name, kernels, batch});
  const auto measure = [&] {
    const auto [measured, trustworthy] = time_kernels(device, build, placement, kernels, batch);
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

std::vector<std::vector<KernelTimes>> times_by_device(const std::vector<Device>& devices,
                                                      const std::vector<Kernel>& kernels, int batch) {
  std::vector<std::vector<KernelTimes>> by_device;
  for (const Device& device : devices) {
    if (device.facts.emulated) {
      continue;
    }
    const DeviceLease lease(device);
    const Build& widest = widest_build(device.facts);
    auto& by_build = by_device.emplace_back();
    for (const std::string& name : device.facts.builds) {
      if (const Build& build = find_build(name); name == widest.name || (build.kleidiai && build.base == widest.name)) {
        by_build.push_back(trusted_times(device, build, kernels, batch));
      }
    }
  }
  if (by_device.empty()) {
    KernelTimes& times = by_device.emplace_back().emplace_back();
    for (const Kernel& kernel : kernels) {
      times[kernel] = predict_kernel(kernel);
    }
  }
  return by_device;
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

PendingKernelTimes measure_kernels(const std::vector<Device>& devices, const std::vector<Kernel>& kernels,
                                   int prompt_tokens) {
  const int batch = std::clamp<int>(std::bit_ceil<unsigned>(prompt_tokens), 8, 256);
  PendingKernelTimes times = std::async(std::launch::async, times_by_device, devices, kernels, batch);
  const auto is_host = [](const Device& each) { return !each.facts.emulated && each.transport->is_this_machine(); };
  if (std::ranges::any_of(devices, is_host)) {
    times.get();
  }
  return times;
}

} // namespace armdyno
