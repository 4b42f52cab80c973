#pragma once

#include "model/gguf/parts.hpp"
#include "model/source/json_section.hpp"
#include "util/file.hpp"

#include <set>

namespace armdyno {

using FileNames = std::vector<std::string>;

// Where transformers saves chat templates other than the default one.
constexpr const char* k_template_folder = "additional_chat_templates";

// A model's files: a folder here, or a folder of a hub repository, of which only a part may be on disk yet.
struct ModelFolder {
  fs::path path;
  std::string label;           // what messages call it
  std::set<std::string> files; // with those in k_template_folder, by their paths from here

  bool has(const std::string& name) const { return files.contains(name); }
  bool has_on_disk(const FileNames& names) const;
  // UTF-8, without a byte-order mark, and with LF for every kind of line end.
  std::string read_text(const std::string& name) const;
  // Has no keys if there is no such file.
  JsonSection read_json(const std::string& name) const;
};

ModelFolder list_folder(const fs::path& path);

// Whether `name` stays inside the folder that it is joined to.
bool is_contained_path(std::string_view name);

FileNames named_template_files(const ModelFolder& folder);
// The folder's small files that conversion reads: its configuration, tokenizer, chat template and shard index.
FileNames settings_files(const ModelFolder& folder);
// Its safetensors files. Needs the settings files on disk. If there are none, the InputError says what is there.
FileNames weight_files(const ModelFolder& folder);

// Empty if the folder has safetensors weights or no GGUF. Otherwise its only model, or its most faithful one;
// of a split model, the first part. Several quantized ones are an InputError that lists them.
std::optional<std::string> choose_gguf(const ModelFolder& folder);
// "model" for model-f16-00001-of-00003.gguf.
std::string gguf_model_name(const std::string& name);

} // namespace armdyno
