#include "tune/contenders.hpp"

#include "cache/file_hash.hpp"
#include "quantize/calibration/favourite.hpp"
#include "quantize/plan/within_budget.hpp"
#include "quantize/stock.hpp"
#include "util/progress.hpp"

namespace armdyno {
namespace {

// A 16-bit copy loses less than this, and so no more than another batch size would.
constexpr double k_kl_of_arithmetic = 0.001;

RecipeGoal recipe_goal(const Aim& aim, const Workload& workload) {
  if (aim.goal == Goal::memory) {
    return {0, 0};
  }
  return {aim.part() == Part::decode ? 0.0 : workload.new_tokens(),
          aim.part() == Part::prefill ? 0.0 : workload.generate_tokens};
}

// KL is a mean over tokens, and a tool call can turn on one. So a file that loses calls is made again with less loss.
BudgetedFile make_our_file(const SourceModel& model, const TuneOptions& options, const PendingKernelTimes& times,
                           const Workload& workload, const std::optional<Script>& script) {
  constexpr int most_repairs = 2;
  constexpr double tightening = 0.6;
  const auto make = [&](double max_kl) {
    return quantize_within_budget(model, max_kl, times, recipe_goal(options.aim, workload), options.prompts,
                                  options.calibration());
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

void add_file(Subjects& files, const std::string& name, const std::string& method, const fs::path& path) {
  add_subject(files, name, method, path).file.sha256 = file_sha256(path);
}

} // namespace

Subjects make_plain_files(const SourceModel& model, const TuneOptions& options) {
  Subjects files;
  add_file(files, model.type.empty() ? "given" : model.type, model.quantized ? "given" : "original", model.gguf);
  if (model.quantized) {
    return files;
  }
  for (const std::string type : {"F16", "Q8_0", "Q4_0", k_stock_favourite}) {
    if (type != model.type && (type != k_stock_favourite || options.aim.quick)) {
      add_file(files, type, "stock", stock_file(model, type));
    }
  }
  for (const SourceModel& rival : options.against) {
    add_file(files, "your " + (rival.type.empty() ? "file" : rival.type), "given", rival.gguf);
  }
  return files;
}

void add_calibrated_files(Subjects& files, const SourceModel& model, const TuneOptions& options,
                          const PendingKernelTimes& times, const Workload& workload,
                          const std::optional<Script>& script) {
  add_file(files, k_stock_favourite, "stock", careful_stock_favourite(model, options.calibration()));
  const BudgetedFile ours = make_our_file(model, options, times, workload, script);
  if (ours.file.path != model.gguf) {
    add_file(files, "armdyno", ours.file.method, ours.file.path);
  }
}

Contenders judge_files(Subjects files, const SourceModel& model, const TuneOptions& options,
                       std::optional<Script> script) {
  if (model.quantized) {
    return {std::move(files), nullptr, std::move(script)};
  }
  const auto reference = held_out_reference(model, options.prompts);
  const double max_kl = options.aim.limits.max_kl;
  for (auto& [name, subject] : files) {
    ModelFile& file = subject.file;
    // The others are there only in case they win, so their verdict is all that is wanted.
    const bool is_compared = file.method != "stock" || name == k_stock_favourite;
    try {
      if (name == "F16" && file.method == "stock" && overflows_f16(model)) {
        file.failure = {FailureKind::not_finite,
                        "its activations pass 65,504, which gives NaN in the older llama.cpp that many apps hold"};
      } else {
        file.quality =
            file.sha256 == model.key
                ? original_quality(*reference)
                : score_file(*reference, subject.path, {.name = name, .until_clear_of = is_compared ? 0 : max_kl});
      }
    } catch (const NotFinite&) {
      file.failure = not_finite_failure();
    }
    if (file.failure) {
      note(fmt::format("{}: {}", name, file.failure->text()));
      continue;
    }
    note(fmt::format("{}: KL {:.4f}", name, file.quality->kl));
    if (script && (is_compared || (file.quality->kl <= max_kl && file.quality->kl > k_kl_of_arithmetic))) {
      file.agreement = check_answers(*script, subject.path, name).agreement;
    }
  }
  return {std::move(files), reference, std::move(script)};
}

} // namespace armdyno
