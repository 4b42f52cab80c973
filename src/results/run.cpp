#include "results/run.hpp"

#include "cache/file_hash.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {

ARMDYNO_DEFINE_JSON(TensorType, name, type, bytes)
ARMDYNO_DEFINE_JSON(ModelFile, name, method, sha256, bytes, bytes_per_token, quality, tensors, agreement, failure)
ARMDYNO_DEFINE_JSON(Workload, prompt_tokens, generate_tokens, requests, shared_prefix_tokens, reused_tokens,
                    shared_prefix)
ARMDYNO_DEFINE_JSON(Gain, factor, ratio)
ARMDYNO_DEFINE_JSON(Share, factor, from, to, prefill, decode)
ARMDYNO_DEFINE_JSON(DeviceResult, facts, memory_budget_bytes, ceilings, shares, gains, device_time_s, notes)
ARMDYNO_DEFINE_JSON(DevicePick, serial, build, settings, llama_args, prefill_tok_s, decode_tok_s, peak_memory_bytes,
                    trial, tied_trials, rule, request_ms, cold_first_token_ms)
ARMDYNO_DEFINE_JSON(Recommendation, model, kl, devices, answers, agreement)
ARMDYNO_DEFINE_JSON(Run, format_version, model, origin, created, versions, key, finished, quick, goal, runtime, max_kl,
                    ctx, workload, files, devices, trials, recommendation, closest)

namespace {

constexpr const char* k_tune_again = "Restore the file, or run `armdyno tune` again.";
constexpr int k_max_cpus = 512; // ggml's own limit

void check_cpus(const std::vector<int>& cpus) {
  if (std::ranges::any_of(cpus, [](int cpu) { return cpu < 0 || cpu >= k_max_cpus; })) {
    throw InputError("it names a CPU that cannot exist", k_tune_again);
  }
}

// Readers follow a run's cross-references without checking them again.
void check_references(const Run& run) {
  for (const auto& device : run.devices) {
    for (const auto& cluster : device.facts.clusters) {
      check_cpus(cluster.cpus);
    }
  }
  for (const auto& trial : run.trials) {
    run.file(trial.model);
    run.device(trial.device);
    check_cpus(trial.settings.cpus);
    check_cpus(trial.settings.batch_cpus);
  }
  if (!run.recommendation) {
    return;
  }
  run.file(run.recommendation->model);
  if (run.recommendation->devices.empty()) {
    throw InputError("its recommendation names no device", k_tune_again);
  }
  for (const auto& pick : run.recommendation->devices) {
    run.device(pick.serial);
    check_cpus(pick.settings.cpus);
    check_cpus(pick.settings.batch_cpus);
    const auto is_missing = [&](size_t trial) { return trial >= run.trials.size(); };
    if (is_missing(pick.trial) || std::ranges::any_of(pick.tied_trials, is_missing)) {
      throw InputError("it recommends a trial that it does not hold", k_tune_again);
    }
  }
}

// Readers then need no other check that an emulator's timings are never shown as speeds.
void drop_emulated_timings(Run& run) {
  for (Trial& trial : run.trials) {
    if (run.device(trial.device).facts.emulated) {
      for (auto* figure : {&trial.prefill_tok_s, &trial.decode_tok_s, &trial.turn_s, &trial.first_token_ms,
                           &trial.load_ms, &trial.bandwidth_share, &trial.compute_share}) {
        figure->reset();
      }
      for (Sample& sample : trial.samples) {
        sample.prefill_tok_s = sample.decode_tok_s = std::nullopt;
      }
    }
  }
}

// The first release saved no misses, and held a file to its mean KL alone.
void add_unsaved_misses(Run& run, const Json& saved_trials) {
  for (size_t index = 0; index < run.trials.size(); ++index) {
    if (Trial& trial = run.trials[index]; !saved_trials.at(index).contains("misses")) {
      const auto& quality = run.file(trial.model).quality;
      trial.misses = run.budget(run.device(trial.device))
                         .check({.kl = trial.kl || !quality ? trial.kl : quality->kl,
                                 .peak_memory_bytes = trial.peak_memory_bytes});
    }
  }
}

} // namespace

Part deciding_part(Goal goal) {
  return goal == Goal::decode ? Part::decode : goal == Goal::prefill ? Part::prefill : Part::turn;
}

Budget Run::budget(const DeviceResult& device) const {
  const auto stock = std::ranges::find(files, k_stock_favourite, &ModelFile::name);
  return {max_kl, stock == files.end() ? std::nullopt : stock->quality,
          device.memory_budget_bytes > 0 ? device.memory_budget_bytes : UINT64_MAX};
}

const ModelFile& Run::file(std::string_view name) const {
  const auto found = std::ranges::find(files, name, &ModelFile::name);
  if (found == files.end()) {
    throw InputError(fmt::format("the run has no file named '{}'", name), k_tune_again);
  }
  return *found;
}

const DeviceResult& Run::device(std::string_view serial) const {
  const auto found = std::ranges::find_if(devices, [&](auto& each) { return each.facts.serial == serial; });
  if (found == devices.end()) {
    throw InputError(fmt::format("the run has no device '{}'", serial), "Run `armdyno tune` with that device.");
  }
  return *found;
}

fs::path results_file(const fs::path& path) {
  return fs::is_directory(path) ? path / k_results_name : path;
}

SavedRun load_run(const fs::path& path) {
  const fs::path file = results_file(path);
  if (!fs::exists(file)) {
    throw InputError(fmt::format("{} is not a saved run: {} does not exist", path.string(), file.string()),
                     "Give the folder that `armdyno tune` wrote.");
  }
  if (file.extension() == ".gguf") {
    throw InputError(file.string() + " is a model, and this command takes a run's folder",
                     fmt::format("Make one with `armdyno tune {}`.", shell_quote(file.string())));
  }
  const Json json = read_json_file(file);
  if (!json.contains("format_version") || !json["format_version"].is_number_integer() || !json.contains("trials")) {
    throw InputError(file.string() + " does not hold the results of a run",
                     "Give the folder that `armdyno tune` wrote.");
  }
  if (json["format_version"] > k_format_version) {
    throw InputError(file.string() + " was saved by a newer armdyno", "Upgrade armdyno to open it.");
  }
  try {
    SavedRun saved{file.has_parent_path() ? file.parent_path() : ".", json.get<Run>()};
    check_references(saved.run);
    drop_emulated_timings(saved.run);
    add_unsaved_misses(saved.run, json["trials"]);
    return saved;
  } catch (const std::exception& error) {
    throw InputError(fmt::format("{} is damaged: {}", file.string(), error.what()), k_tune_again);
  }
}

void save_run(const SavedRun& saved) {
  write_file(saved.folder / k_results_name, json_document(saved.run));
}

const DevicePick* pick_for(const Run& run, const DeviceFacts& facts) {
  const DevicePick* alike = nullptr;
  for (const auto& pick : run.recommendation->devices) {
    const auto& measured = run.device(pick.serial).facts;
    if (pick.serial == facts.serial) {
      return &pick;
    }
    if (measured.android && facts.android && measured.name == facts.name && measured.soc == facts.soc) {
      alike = &pick;
    }
  }
  return alike;
}

const Recommendation& recommendation_of(const SavedRun& saved) {
  if (!saved.run.finished) {
    throw InputError(fmt::format("the run in {} is unfinished", saved.folder.string()),
                     "Repeat its `armdyno tune` command to resume it.");
  }
  if (!saved.run.recommendation) {
    throw InputError(fmt::format("the run in {} recommends nothing. {}", saved.folder.string(), saved.run.closest),
                     "Tune again with a larger --max-kl or --max-ram.");
  }
  return *saved.run.recommendation;
}

bool has_own_model(const SavedRun& saved) {
  const fs::path model = saved.folder / k_model_name;
  const auto& recommendation = saved.run.recommendation;
  return recommendation && fs::is_regular_file(model) &&
         file_sha256(model) == saved.run.file(recommendation->model).sha256;
}

void require_own_model(const SavedRun& saved) {
  if (!has_own_model(saved)) {
    throw InputError(
        fmt::format("{} is missing, or is not the file that the run measured", (saved.folder / k_model_name).string()),
        "Repeat the run's `armdyno tune` command, which puts the file back.");
  }
}

} // namespace armdyno
