#include "quantize/calibrated.hpp"

#include "cache/cache.hpp"
#include "quantize/calibration/assembly.hpp"
#include "quantize/calibration/compensated.hpp"
#include "quantize/calibration/in_flight.hpp"
#include "quantize/replay/pass.hpp"
#include "quantize/rounding/exact.hpp"
#include "quantize/sources.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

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

// Shelves the matrices that Q4_0 holds exactly, and returns the rest.
Recipe keep_grids(const SourceTensors& tensors, const Recipe& recipe, Shelf& shelf) {
  Recipe rest;
  for (const auto& [name, type] : recipe) {
    check_interrupt();
    const bool may_fit = type == GGML_TYPE_Q4_0 && tensors.find(name) != nullptr;
    if (const auto packed = may_fit ? pack_if_on_q4_0_grid(tensors.values(name)) : std::nullopt) {
      shelf.put(name, {*packed});
    } else {
      rest[name] = type;
    }
  }
  return rest;
}

void make_file(const fs::path& path, const SourceModel& model, const SourceTensors& tensors,
               const CalibrationText& text, const Recipe& recipe, Shelf shelf) {
  const ScopedBufferReuse reuse;
  const Recipe to_round = keep_grids(tensors, recipe, shelf);
  const auto graph = checked_graph(model.gguf, tensors, text.windows, to_round);
  if (graph) {
    round_with_compensation(*graph, tensors, text, to_round, shelf);
  } else {
    note(fmt::format("{} has layers that armdyno cannot run backwards, so it is rounded without gradients.",
                     model.name));
    round_in_flight(model.gguf, tensors, text.windows, to_round, shelf);
  }
  assemble_file(path, tensors, recipe, shelf);
  shelf.clear();
}

} // namespace

std::vector<ggml_type> calibrated_types_for(int64_t columns) {
  std::vector<ggml_type> types;
  std::ranges::copy_if(k_calibrated_types, std::back_inserter(types),
                       [&](ggml_type type) { return columns % ggml_blck_size(type) == 0; });
  return types;
}

CalibratedFile quantize_calibrated(const SourceModel& model, const Recipe& recipe, const CalibrationOptions& options) {
  require_original(model);
  const SourceTensors tensors(model.gguf);
  check_recipe(tensors, recipe);
  const CalibrationText text = calibration_text(model, options);
  const Json inputs{text.key, recipe};
  const CachedFile file =
      cached_file({"calibrated", assets::k_rounding_sources, inputs}, "model.gguf", [&](const fs::path& path) {
        make_file(path, model, tensors, text, recipe, Shelf({"unfinished", assets::k_rounding_sources, inputs}));
        return Json();
      });
  return {file.path, "error-compensated", file.sha256};
}

} // namespace armdyno
