#include "model/source/source.hpp"

#include "model/convert/checkpoint.hpp"
#include "model/convert/gguf_model.hpp"
#include "model/source/model_files.hpp"
#include "util/hash.hpp"
#include "util/paths.hpp"

namespace armdyno {
namespace {

// Raise this whenever the same files would convert to other bytes.
constexpr int k_conversion_version = 1;

// The hub's cache names a large file by its SHA-256, which saves reading it.
std::string content_hash(const fs::path& path) {
  const fs::path target = fs::weakly_canonical(path);
  const bool is_blob =
      target.parent_path().filename() == "blobs" && is_hex(target.filename().string(), k_sha256_digits);
  return is_blob ? target.filename().string() : file_sha256(path);
}

std::string conversion_key(const ModelFiles& files) {
  Hasher key;
  key.update(fmt::format("{} {}\n", k_conversion_version, files.name()));
  for (const fs::path& path : files.paths()) {
    key.update(fmt::format("{} {}\n", content_hash(path), path.filename().string()));
  }
  return key.finish();
}

// A power cut can leave a file short even after it was renamed into place.
bool is_whole_gguf(const fs::path& path) {
  try {
    return fs::exists(path) && !GgufHeader(path).tensors().empty();
  } catch (const InputError&) {
    return false;
  }
}

// Sets the model's key and file, calling `make` unless the cache has that file.
void find_or_make(SourceModel& model, const ModelFiles& files, const std::function<void(const fs::path&)>& make) {
  model.key = conversion_key(files);
  const fs::path folder = cache_dir() / "converted" / model.key;
  model.gguf = folder / "model.gguf";
  if (is_whole_gguf(model.gguf)) {
    return;
  }
  const Fd lock = lock_file(folder.string() + ".lock", "the conversion of " + model.name);
  if (!is_whole_gguf(model.gguf)) {
    fs::remove_all(folder); // what a killed run left
    make(model.gguf);
  }
}

void refuse_to_overwrite_input(const ModelFiles& files, const fs::path& output) {
  for (const fs::path& input : files.paths()) {
    if (std::error_code missing; fs::equivalent(input, output, missing)) {
      throw InputError(output.string() + " is one of the model's own files", "Give -o another name.");
    }
  }
}

} // namespace

SourceModel prepare_model(const std::string& spec) {
  ModelFiles files(spec);
  SourceModel model{.name = files.name(), .origin = files.origin()};
  if (files.is_gguf()) {
    files.fetch_weights();
    const GgufModel given(files.paths());
    model.quantized = given.is_quantized();
    if (given.is_ready()) {
      model.gguf = fs::absolute(files.paths()[0]);
      model.key = content_hash(model.gguf);
    } else {
      find_or_make(model, files, [&](const fs::path& output) { given.rewrite(output, model.name); });
    }
    return model;
  }
  // Reading the tokenizer is worth it before a download, but would slow down a repeat.
  std::optional<CheckpointConverter> converter;
  if (!files.folder().has_on_disk(files.weights())) {
    converter.emplace(files.folder());
  }
  files.fetch_weights();
  find_or_make(model, files, [&](const fs::path& output) {
    (converter ? *converter : converter.emplace(files.folder())).convert(files.weights(), model.name, output);
  });
  return model;
}

SourceModel convert_model(const std::string& spec, const fs::path& output) {
  AtomicFile{output}; // NOLINT(bugprone-unused-raii): a bad output path fails now, not after the download
  ModelFiles files(spec);
  refuse_to_overwrite_input(files, output);
  if (files.is_gguf()) {
    files.fetch_weights();
    const GgufModel given(files.paths());
    if (given.is_quantized()) {
      throw InputError(files.paths()[0].string() + " is already quantized, and F16 would not bring back what it lost",
                       "Give the model that it was made from. `armdyno tune` takes this file as it is.");
    }
    given.rewrite(output, files.name());
  } else {
    const CheckpointConverter converter(files.folder());
    files.fetch_weights();
    converter.convert(files.weights(), files.name(), output);
  }
  return {.name = files.name(), .origin = files.origin(), .gguf = output};
}

void require_original(const SourceModel& model) {
  if (model.quantized) {
    throw InputError(fmt::format("{} is already quantized, and rounding it again would add to its loss", model.origin),
                     "Give the original model: its hub id, its folder, or an F16 or BF16 GGUF.");
  }
}

} // namespace armdyno
