#include "model/source/source.hpp"

#include "cache/cache.hpp"
#include "cache/file_hash.hpp"
#include "model/convert/checkpoint.hpp"
#include "model/convert/gguf_model.hpp"
#include "model/source/model_files.hpp"
#include "model/source/predictions.hpp"
#include "util/text.hpp"

namespace armdyno {
namespace assets {
extern const std::string_view k_conversion_sources;
extern const std::string_view k_prediction_sources;
} // namespace assets

namespace {

constexpr const char* k_not_finite_remedy = "Download it again, or use a checkpoint from before training diverged.";

fs::path find_or_make(const ModelFiles& files, const std::function<void(const GgufOutput&)>& make) {
  Json inputs{files.name()};
  for (const fs::path& path : files.paths()) {
    inputs.push_back({path.filename(), file_sha256(path)});
  }
  const auto write = [&](const fs::path& output) {
    make({output});
    return Json();
  };
  return cached_file({"converted", assets::k_conversion_sources, inputs}, "model.gguf", write).path;
}

fs::path as_one_gguf(ModelFiles& files) {
  if (files.is_gguf()) {
    files.fetch_weights();
    const GgufModel given(files.paths());
    if (files.weights().size() == 1) {
      return fs::absolute(files.paths()[0]);
    }
    return find_or_make(files, [&](const GgufOutput& output) { given.rewrite(output, files.name()); });
  }
  // Reading the tokenizer is worth it before a download, but would slow down a repeat.
  std::optional<CheckpointConverter> converter;
  if (!files.folder().has_on_disk(files.weights())) {
    converter.emplace(files.folder());
  }
  files.fetch_weights();
  return find_or_make(files, [&](const GgufOutput& output) {
    (converter ? *converter : converter.emplace(files.folder())).convert(files.weights(), files.name(), output);
  });
}

SourceModel describe(const ModelFiles& files, const fs::path& gguf, const std::string& key) {
  const GgufInfo info = read_gguf_info(gguf);
  return {.name = files.name(),
          .origin = files.origin(),
          .gguf = gguf,
          .key = key,
          .quantized = info.is_quantized(),
          .type = info.weight_type(),
          .trained_context = info.trained_context,
          .inputs = files.paths()};
}

SourceModel prepare(ModelFiles files) {
  const fs::path gguf = as_one_gguf(files);
  return describe(files, gguf, file_sha256(gguf));
}

[[noreturn]] void refuse_not_finite(const std::string& origin, const std::string& type, const char* remedy) {
  throw InputError(fmt::format("{} predicts NaN or infinity in llama.cpp, in {}", origin, type), remedy);
}

void refuse_broken_f16(const fs::path& unpublished, const std::string& origin) {
  if (read_gguf_info(unpublished).weight_type() != "F16") {
    return;
  }
  Predictions predictions{};
  try {
    predictions = try_predictions(unpublished);
  } catch (const InputError& error) {
    throw InputError(replace_all(error.what(), unpublished.string(), origin), error.remedy());
  }
  if (predictions == Predictions::not_finite) {
    refuse_not_finite(origin, "F16", k_not_finite_remedy);
  }
  if (predictions == Predictions::finite_but_activations_pass_f16) {
    throw InputError(
        origin + " has activations beyond F16's 65,504, so in F16 it predicts NaN in any but a recent llama.cpp",
        "Convert it with --type BF16.");
  }
}

Predictions remembered_predictions(const SourceModel& model) {
  return cached_json({"predictions", assets::k_prediction_sources, model.key},
                     [&] { return Json(try_predictions(model.gguf)); });
}

} // namespace

SourceModel prepare_model(const std::string& spec) {
  return prepare(ModelFiles(spec));
}

SourceModel prepare_model_for(const fs::path& output, const std::string& spec) {
  ModelFiles files(spec);
  refuse_input_as_output(output, files.paths(), "-o");
  return prepare(std::move(files));
}

SourceModel convert_model(const std::string& spec, const fs::path& output, Precision precision) {
  AtomicFile{output}; // NOLINT(bugprone-unused-raii): a bad output path fails now, not after the download
  ModelFiles files(spec);
  refuse_input_as_output(output, files.paths(), "-o");
  GgufOutput target{.path = output, .check = [&](const fs::path& file) { refuse_broken_f16(file, files.origin()); }};
  if (precision != Precision::as_stored) {
    target.type = precision == Precision::f16 ? GGML_TYPE_F16 : GGML_TYPE_BF16;
  }
  if (files.is_gguf()) {
    files.fetch_weights();
    const GgufModel given(files.paths());
    if (given.is_quantized()) {
      throw InputError(files.paths()[0].string() +
                           " is already quantized, and converting would not bring back what it lost",
                       "Give the model that it was made from. `armdyno tune` takes this file as it is.");
    }
    given.rewrite(target, files.name());
  } else {
    const CheckpointConverter converter(files.folder());
    files.fetch_weights();
    converter.convert(files.weights(), files.name(), target);
  }
  return describe(files, output, "");
}

void require_working(const SourceModel& model) {
  if (remembered_predictions(model) == Predictions::not_finite) {
    refuse_not_finite(model.origin, model.type,
                      model.quantized ? "Give the model that it was made from, and armdyno will make a file that works."
                                      : k_not_finite_remedy);
  }
}

bool overflows_f16(const SourceModel& model) {
  return remembered_predictions(model) == Predictions::finite_but_activations_pass_f16;
}

void require_original(const SourceModel& model) {
  if (model.quantized) {
    throw InputError(fmt::format("{} is already quantized, and rounding it again would add to its loss", model.origin),
                     "Give the original model: its hub id, its folder, or an F16 or BF16 GGUF.");
  }
}

} // namespace armdyno
