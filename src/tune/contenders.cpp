#include "tune/contenders.hpp"

#include "cache/file_hash.hpp"
#include "device/lease.hpp"
#include "measure/bench.hpp"
#include "quantize/plan/within_budget.hpp"
#include "quantize/stock.hpp"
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
  if (aim.goal == Goal::memory) {
    return {0, 0};
  }
  return {aim.part() == Part::decode ? 0.0 : workload.new_tokens(),
          aim.part() == Part::prefill ? 0.0 : workload.generate_tokens};
}

// KL is a mean over tokens, and a tool call can turn on one. So a file that loses calls is made again with less loss.
BudgetedFile make_our_file(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options,
                           const Workload& workload, const std::optional<Script>& script) {
  constexpr int most_repairs = 2;
  constexpr double tightening = 0.6;
  const auto times = times_across(devices, candidate_kernels(model));
  const auto make = [&](double max_kl) {
    return quantize_within_budget(model, max_kl, times, recipe_goal(options.aim, workload), options.prompts);
  };
  BudgetedFile ours = make(options.aim.limits.max_kl);
  for (int repair = 0; repair < most_repairs && script && ours.file.path != model.gguf; ++repair) {
    const Agreement agreement = check_answers(*script, ours.file.path, "armdyno").agreement;
    if (Budget().check({.agreement = agreement}).empty()) {
      break;
    }
    note(fmt::format("That file loses {} of the original's {} tool calls.", agreement.lost_tool_calls,
                     agreement.tool_calls));
    ours = make(tightening * ours.quality.kl);
  }
  return ours;
}

} // namespace

Subjects make_candidate_files(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options,
                              const Workload& workload, const std::optional<Script>& script) {
  Subjects files;
  const auto add = [&](const std::string& name, const std::string& method, const fs::path& path) {
    add_subject(files, name, method, path).file.sha256 = file_sha256(path);
  };
  add(model.type.empty() ? "given" : model.type, model.quantized ? "given" : "original", model.gguf);
  if (model.quantized) {
    return files;
  }
  for (const char* type : {"F16", "Q8_0", "Q4_0", k_stock_favourite}) {
    if (type != model.type) {
      add(type, "stock", stock_file(model, type));
    }
  }
  for (const SourceModel& rival : options.against) {
    add("your " + (rival.type.empty() ? "file" : rival.type), "given", rival.gguf);
  }
  if (!options.aim.quick) {
    const BudgetedFile ours = make_our_file(model, devices, options, workload, script);
    if (ours.file.path != model.gguf) {
      add("armdyno", ours.file.method, ours.file.path);
    }
  }
  return files;
}

Contenders judge_files(Subjects files, const SourceModel& model, const std::vector<Request>& prompts,
                       std::optional<Script> script) {
  if (model.quantized) {
    return {std::move(files), nullptr, std::move(script)};
  }
  const auto reference = held_out_reference(model, prompts);
  for (auto& [name, subject] : files) {
    ModelFile& file = subject.file;
    const bool is_original = file.sha256 == model.key;
    try {
      if (name == "F16" && !is_original && overflows_f16(model)) {
        file.failure = {FailureKind::not_finite,
                        "its activations pass 65,504, which gives NaN in the older llama.cpp that many apps hold"};
      } else {
        file.quality =
            is_original ? original_quality(*reference) : score_file(*reference, subject.path, {.name = name});
      }
    } catch (const NotFinite&) {
      file.failure = not_finite_failure();
    }
    if (file.failure) {
      note(fmt::format("{}: {}", name, file.failure->text()));
      continue;
    }
    note(fmt::format("{}: KL {:.4f}", name, file.quality->kl));
    if (script) {
      file.agreement = (is_original ? original_answers(*script) : check_answers(*script, subject.path, name)).agreement;
    }
  }
  return {std::move(files), reference, std::move(script)};
}

} // namespace armdyno
