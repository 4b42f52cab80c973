#include "tune/contenders.hpp"

#include "device/lease.hpp"
#include "measure/bench.hpp"
#include "model/gguf/info.hpp"
#include "quantize/plan/within_budget.hpp"
#include "quantize/stock.hpp"
#include "util/hash.hpp"
#include "util/progress.hpp"

namespace armdyno {
namespace {

// Each device counts alike, however slow it is.
KernelTimes times_across(const std::vector<Device>& devices, const std::vector<Kernel>& kernels) {
  KernelTimes combined;
  double first_total_us = 0;
  for (const Device& device : devices) {
    const DeviceLease lease(device);
    const KernelTimes times = measure_kernels(device, kernels);
    double total_us = 0;
    for (const auto& [kernel, time] : times) {
      total_us += time.decode_us;
    }
    first_total_us = first_total_us > 0 ? first_total_us : total_us;
    const double weight = first_total_us / total_us / static_cast<double>(devices.size());
    for (const auto& [kernel, time] : times) {
      combined[kernel].decode_us += weight * time.decode_us;
      combined[kernel].prefill_us += weight * time.prefill_us;
    }
  }
  return combined;
}

RecipeGoal recipe_goal(const Aim& aim, const Workload& workload) {
  if (aim.goal == "memory") {
    return {0, 0};
  }
  return {aim.part() == Part::decode ? 0.0 : workload.prompt_tokens,
          aim.part() == Part::prefill ? 0.0 : workload.generate_tokens};
}

} // namespace

Contenders prepare_contenders(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options,
                              const Workload& workload) {
  Contenders contenders;
  const auto add = [&](const std::string& name, const std::string& method, const fs::path& path) {
    Subject subject = describe_subject(name, method, path);
    subject.file.sha256 = file_sha256(path);
    if (contenders.reference) {
      subject.file.quality =
          path == model.gguf ? original_quality(*contenders.reference) : score_file(*contenders.reference, path);
      note(fmt::format("{}: KL {:.4f}", name, subject.file.quality->kl));
    }
    contenders.subjects[name] = std::move(subject);
  };
  if (model.quantized) {
    const auto type = read_gguf_info(model.gguf).file_type;
    add(type.empty() ? "given" : type, "given", model.gguf);
    return contenders;
  }
  contenders.reference = held_out_reference(model, options.prompts);
  add("F16", "original", model.gguf);
  for (const char* type : {"Q8_0", "Q4_0", "Q4_K_M"}) {
    add(type, "stock", stock_file(model, type));
  }
  if (!options.aim.quick) {
    const auto times = times_across(devices, candidate_kernels(model));
    const auto ours =
        quantize_within_budget(model, options.aim.max_kl, times, recipe_goal(options.aim, workload), options.prompts);
    add("armdyno", ours.file.method, ours.file.path);
  }
  return contenders;
}

} // namespace armdyno
