#include "tune/tune.hpp"

#include "measure/bench.hpp"
#include "measure/replay.hpp"
#include "quantize/plan/within_budget.hpp"
#include "tune/closest.hpp"
#include "tune/head_start.hpp"
#include "tune/measurements.hpp"
#include "tune/stages.hpp"
#include "util/progress.hpp"

#include <algorithm>

namespace armdyno {
namespace {

// The search goes on with the facts that it began with, but a device that has more room now gets to use it.
Run resumed(Run unfinished, const Run& planned) {
  for (size_t index = 0; index < planned.devices.size(); ++index) {
    uint64_t& bytes = unfinished.devices.at(index).memory_budget_bytes;
    bytes = std::max(bytes, planned.devices[index].memory_budget_bytes);
  }
  return unfinished;
}

std::vector<ModelFile> files_of(const Subjects& subjects) {
  std::vector<ModelFile> files;
  for (const auto& [name, subject] : subjects) {
    files.push_back(subject.file);
  }
  std::ranges::stable_sort(files, std::greater(), &ModelFile::bytes);
  return files;
}

void add_answers(Recommendation& recommendation, const SourceModel& model, const Contenders& contenders) {
  if (model.quantized) {
    return;
  }
  const fs::path& chosen = contenders.subjects.at(recommendation.model).path;
  if (!contenders.script) {
    recommendation.answers = compare_answers(model, chosen);
    return;
  }
  const KvType coarsest =
      std::ranges::max(recommendation.devices, {}, [](auto& pick) { return pick.settings.kv_type; }).settings.kv_type;
  const AnswerCheck check = check_answers(*contenders.script, chosen, recommendation.model, coarsest);
  recommendation.answers = check.differences;
  recommendation.agreement = check.agreement;
}

} // namespace

SavedRun tune(Run planned, const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options,
              OutputFolder& folder) {
  RunFolder place(folder, planned.key, options.inputs);
  const auto& earlier = place.saved();
  if (earlier && earlier->run.finished && has_own_model(*earlier)) {
    note(fmt::format("{} already holds this run. To measure again, use `armdyno bench --check` or another --out.",
                     folder.path().string()));
    return *earlier;
  }

  const Stages stages(model, options);
  stages.begin(Stage::answers);
  std::optional<Script> script;
  if (!options.prompts.empty()) {
    script = write_script(model.gguf, options.prompts, planned.workload, planned.ctx);
    planned.workload = complete_workload(*script);
  }
  stages.begin(Stage::files);
  const bool was_finished = earlier && earlier->run.finished;
  SavedRun saved{folder.path(), earlier && !was_finished ? resumed(earlier->run, planned) : planned};
  Run& run = saved.run;
  Subjects candidates = make_plain_files(model, options);
  std::optional<HeadStart> head_start;
  if (!model.quantized && !options.aim.quick) {
    const auto times = measure_kernels(devices, candidate_kernels(model), planned.workload.new_tokens());
    if (!was_finished) {
      head_start.emplace(saved, place, devices, Contenders{candidates, nullptr, script}, options.aim, times);
    }
    add_calibrated_files(candidates, model, options, times, planned.workload, script);
  }
  if (place.restore_model(candidates)) {
    return *earlier;
  }
  stages.begin(Stage::quality);
  const Contenders contenders = judge_files(candidates, model, options, script);

  run.files = files_of(contenders.subjects);
  save_run(saved);
  stages.begin(Stage::devices);
  if (head_start) {
    head_start->wait();
  }
  auto recommendation = measure_on_devices(saved, place, devices, contenders, options.aim);

  if (recommendation) {
    add_answers(*recommendation, model, contenders);
    folder.copy(k_model_name, contenders.subjects.at(recommendation->model).path);
  } else {
    run.closest = describe_closest(run);
  }
  run.recommendation = recommendation;
  run.finished = true;
  save_run(saved);
  place.drop_journals();
  return saved;
}

} // namespace armdyno
