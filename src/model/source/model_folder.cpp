#include "model/source/model_folder.hpp"

#include "model/source/stand_ins.hpp"
#include "util/error.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <array>

namespace armdyno {
namespace {

constexpr const char* k_index = "model.safetensors.index.json";

FileNames files_ending(const ModelFolder& folder, std::string_view ending) {
  FileNames names;
  // macOS leaves a "._" twin of each file on foreign disks.
  std::ranges::copy_if(folder.files, std::back_inserter(names), [&](const std::string& name) {
    return !fs::path(name).filename().string().starts_with("._") && lowercase(name).ends_with(ending);
  });
  return names;
}

FileNames indexed_shards(const ModelFolder& folder) {
  const JsonSection index = folder.read_json(k_index);
  const JsonSection map = index.section("weight_map");
  if (map.empty()) {
    index.refuse("weight_map", "an object that gives each tensor's file");
  }
  std::set<std::string> shards;
  for (const std::string& tensor : map.keys()) {
    const std::string shard = map.text(tensor).value_or("");
    if (!is_contained_path(shard) || shard.contains("/")) {
      map.refuse(tensor, "the name of a file beside the index");
    }
    if (!folder.has(shard)) {
      throw InputError(fmt::format("{} lacks {}, which {} lists", folder.label, shard, k_index),
                       "Download or copy every shard of the model.");
    }
    shards.insert(shard);
  }
  return {shards.begin(), shards.end()};
}

[[noreturn]] void refuse_without_weights(const ModelFolder& folder) {
  if (folder.has("adapter_config.json")) {
    throw InputError(
        fmt::format("{} is a LoRA adapter alone (it has adapter_config.json), not a whole model", folder.label),
        "Merge it into its base model with PEFT's merge_and_unload(), save that, and give its folder.");
  }
  for (const std::string& name : folder.files) {
    if ((name.ends_with(".bin") && name != "training_args.bin") || name.ends_with(".pt") || name.ends_with(".pth")) {
      throw InputError(fmt::format("{} has only pickle weights ({}), which can run code when read", folder.label, name),
                       "If you trust it, load it in transformers and call save_pretrained() to get safetensors.");
    }
  }
  for (const std::string& name : folder.files) {
    refuse_piece(folder.path / name);
  }
  throw InputError(folder.label + " has no weights: no .safetensors or .gguf file",
                   "Give the folder that holds config.json and model.safetensors.");
}

bool is_utf8(const std::string& text) {
  return parse_json(json_line(text), "text") == text; // writing replaces what is not
}

// Unquantized types as file names state them, the most faithful first. F16 lacks the range of the others.
constexpr std::array<std::string_view, 5> k_float_types{"f32", "fp32", "bf16", "f16", "fp16"};

std::string stated_type(const std::string& stem) {
  return lowercase(stem.substr(stem.find_last_of("-._") + 1));
}

} // namespace

bool ModelFolder::has_on_disk(const FileNames& names) const {
  return std::ranges::all_of(names, [&](const std::string& name) { return fs::exists(path / name); });
}

std::string ModelFolder::read_text(const std::string& name) const {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const std::string text = read_file(path / name);
  refuse_stand_in(text, path / name);
  if (text.contains('\0') || !is_utf8(text)) {
    throw InputError((path / name).string() + " is not UTF-8 text", "Save it as UTF-8.");
  }
  const size_t start = text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
  return replace_all(replace_all(text.substr(start), "\r\n", "\n"), "\r", "\n");
}

JsonSection ModelFolder::read_json(const std::string& name) const {
  return has(name) ? JsonSection(read_file(path / name), path / name) : JsonSection();
}

ModelFolder list_folder(const fs::path& path) {
  ModelFolder folder{.path = path, .label = path};
  for (const fs::path inside : {"", k_template_folder}) {
    if (!inside.empty() && !fs::is_directory(path / inside)) {
      continue;
    }
    for (const auto& entry : fs::directory_iterator(path / inside)) {
      // A dangling link counts, so that reading it names the real fault.
      if (std::error_code dangling; entry.is_regular_file(dangling) || !entry.exists(dangling)) {
        folder.files.insert(inside / entry.path().filename());
      }
    }
  }
  return folder;
}

bool is_contained_path(std::string_view name) {
  const auto is_plain = [](std::string_view part) { return !part.empty() && part != "." && part != ".."; };
  return std::ranges::all_of(split(name, '/'), is_plain) &&
         std::ranges::none_of(name, [](unsigned char letter) { return letter < ' ' || letter == '\\'; });
}

FileNames named_template_files(const ModelFolder& folder) {
  FileNames names = files_ending(folder, ".jinja");
  std::erase_if(names, [](const fs::path& name) { return name.parent_path() != k_template_folder; });
  return names;
}

FileNames settings_files(const ModelFolder& folder) {
  FileNames names{"config.json",
                  "generation_config.json",
                  "tokenizer.json",
                  "tokenizer.model",
                  "tokenizer_config.json",
                  "special_tokens_map.json",
                  "added_tokens.json",
                  "chat_template.jinja",
                  "chat_template.json",
                  "vocab.json",
                  "merges.txt",
                  "tekken.json",
                  k_index};
  std::erase_if(names, [&](const std::string& name) { return !folder.has(name); });
  names.append_range(named_template_files(folder));
  return names;
}

FileNames weight_files(const ModelFolder& folder) {
  // As in transformers, a whole file wins over an index left from an earlier save.
  if (folder.has("model.safetensors")) {
    return {"model.safetensors"};
  }
  if (folder.has(k_index)) {
    return indexed_shards(folder);
  }
  FileNames names = files_ending(folder, ".safetensors");
  std::erase_if(names, [](const std::string& name) { return name.starts_with("adapter_"); });
  if (names.empty()) {
    refuse_without_weights(folder);
  }
  return names;
}

std::optional<std::string> choose_gguf(const ModelFolder& folder) {
  FileNames models = files_ending(folder, ".gguf");
  std::erase_if(models, [](const std::string& name) {
    return name.contains("mmproj") || name.contains("imatrix.") || gguf_parts(name)[0] != name;
  });
  if (models.empty() || !files_ending(folder, ".safetensors").empty()) {
    return std::nullopt;
  }
  for (const std::string_view type : k_float_types) {
    FileNames of_type = models;
    std::erase_if(of_type, [&](const std::string& name) { return stated_type(gguf_stem(name)) != type; });
    if (!of_type.empty()) {
      models = of_type;
    }
  }
  if (models.size() > 1) {
    throw InputError(fmt::format("{} has several GGUF files: {}", folder.label, join(models, ", ")),
                     "Give the path or URL of one of them or, better, the model that they were made from.");
  }
  return models[0];
}

std::string gguf_model_name(const std::string& name) {
  const std::string stem = gguf_stem(name);
  const std::string type = stated_type(stem);
  const bool is_float = std::ranges::contains(k_float_types, type) && stem.size() > type.size() + 1;
  return is_float ? stem.substr(0, stem.size() - type.size() - 1) : stem;
}

} // namespace armdyno
