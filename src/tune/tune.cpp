#include "tune/tune.hpp"

#include "tune/closest.hpp"
#include "tune/measurements.hpp"
#include "tune/new_run.hpp"
#include "util/hash.hpp"
#include "util/progress.hpp"

#include <algorithm>

namespace armdyno {
namespace {

bool is_complete(const SavedRun& saved) {
  const auto& recommendation = saved.run.recommendation;
  const fs::path model = saved.folder / k_model_name;
  return saved.run.finished && recommendation && fs::exists(model) &&
         file_sha256(model) == saved.run.file(recommendation->model).sha256;
}

} // namespace

SavedRun tune(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options,
              const fs::path& folder) {
  SavedRun saved{folder, new_run(model, devices, options)};
  const RunFolder place(folder, saved.run.key, model.gguf);
  if (place.saved() && is_complete({folder, *place.saved()})) {
    note(fmt::format("{} already holds this run. To measure again, use `armdyno bench --check` or another --out.",
                     folder.string()));
    return {folder, *place.saved()};
  }
  if (place.saved() && !place.saved()->finished) {
    saved.run = *place.saved();
  }

  const Contenders contenders = prepare_contenders(model, devices, options, saved.run.workload);
  saved.run.files.clear();
  for (const auto& [name, subject] : contenders.subjects) {
    saved.run.files.push_back(subject.file);
  }
  std::ranges::stable_sort(saved.run.files, std::greater(), &ModelFile::bytes);
  save_run(saved);

  auto recommendation = measure_on_devices(saved, place, devices, contenders, options.aim);
  if (recommendation) {
    const fs::path& chosen = contenders.subjects.at(recommendation->model).path;
    if (!model.quantized) {
      recommendation->answers = compare_answers(model, chosen);
    }
    copy_file_atomically(chosen, folder / k_model_name);
    file_sha256(folder / k_model_name); // remembered, so that a repeat need not read it
  } else {
    saved.run.closest = describe_closest(saved.run);
  }
  saved.run.recommendation = recommendation;
  saved.run.finished = true;
  save_run(saved);
  place.drop_journals();
  return saved;
}

} // namespace armdyno
