#include "quantize/calibrated.hpp"

#include "quantize/calibration/assembly.hpp"
#include "quantize/calibration/compensated.hpp"
#include "quantize/calibration/importance.hpp"
#include "quantize/replay/pass.hpp"
#include "quantize/rounding/method.hpp"
#include "quantize/stock.hpp"
#include "util/hash.hpp"
#include "util/paths.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "util/version.hpp"

namespace armdyno {
namespace {

void check_recipe(const SourceTensors& tensors, const Recipe& recipe) {
  for (const auto& [name, type] : recipe) {
    if (const GgufTensor& tensor = tensors.at(name); tensor.rows == 1 || tensor.columns % ggml_blck_size(type) != 0) {
      throw InputError(fmt::format("{} cannot be stored as {}: it has {} rows of {} weights, and a block holds {}",
                                   printable(name), ggml_type_name(type), tensor.rows, tensor.columns,
                                   ggml_blck_size(type)),
                       "Choose a type with smaller blocks, such as Q4_0.");
    }
  }
}

std::string file_key(const CalibrationText& text, const Recipe& recipe) {
  Hasher hasher;
  hasher.update(fmt::format("{} {} {}\n", text.key, k_method_version, versions().llama_cpp));
  for (const auto& [name, type] : recipe) {
    hasher.update(fmt::format("{} {}\n", name, ggml_type_name(type)));
  }
  return hasher.finish().substr(0, 32);
}

bool covers(const Graph& graph, Recipe recipe) {
  recipe.erase(k_embedding_tensor);
  for (const Section& section : graph.sections) {
    for (const Step& step : section.steps) {
      if (step.operation == Operation::product) {
        recipe.erase(step.tensor);
      }
    }
  }
  return recipe.empty();
}

// Beside the file, since a key inside would make it larger than llama-quantize's.
fs::path method_note(const fs::path& path) {
  return fs::path(path).replace_extension(".method");
}

void make_file(const fs::path& path, const SourceModel& model, const SourceTensors& tensors,
               const CalibrationText& text, const Recipe& recipe) {
  const ScopedBufferReuse reuse;
  const Shelf shelf(fs::path(path).replace_extension(".parts"));
  const auto graph = checked_graph(model.gguf, tensors, text.windows[0]);
  const bool compensated = graph && covers(*graph, recipe);
  if (compensated) {
    round_with_compensation(*graph, tensors, text, recipe, shelf);
  } else {
    note(fmt::format("{} cannot be run a layer at a time, so it is rounded with an imatrix, which loses more.",
                     model.name));
    round_by_importance(model, tensors, text, recipe, shelf);
  }
  write_file(method_note(path), compensated ? "error-compensated" : "imatrix");
  assemble_file(path, tensors, recipe, shelf);
  shelf.remove_all();
}

} // namespace

Recipe calibrated_recipe(const SourceModel& model, std::string_view type) {
  return stock_recipe(model, type);
}

CalibratedFile quantize_calibrated(const SourceModel& model, const Recipe& recipe, const CalibrationOptions& options) {
  require_original(model);
  const SourceTensors tensors(model.gguf);
  check_recipe(tensors, recipe);
  const CalibrationText text = calibration_text(model, options);
  const fs::path path = cache_dir() / "calibrated" / (file_key(text, recipe) + ".gguf");
  const Fd lock = lock_file(fs::path(path).replace_extension(".lock"), "another armdyno that makes the same file");
  if (!fs::exists(path) || !fs::exists(method_note(path))) {
    make_file(path, model, tensors, text, recipe);
  }
  return {path, read_file(method_note(path))};
}

} // namespace armdyno
