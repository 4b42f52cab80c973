#include "model/source/model_files.hpp"

#include "model/convert/tensor_map.hpp"
#include "model/hub/download.hpp"
#include "model/hub/settings.hpp"

#include <algorithm>

namespace armdyno {
namespace {

// A folder of the hub's cache is models--org--name/snapshots/<commit>.
std::string folder_name(const fs::path& path) {
  const fs::path folder = (fs::absolute(path) / "").lexically_normal().parent_path();
  const std::string repository = folder.parent_path().parent_path().filename();
  const bool is_snapshot = folder.parent_path().filename() == "snapshots" && repository.starts_with("models--");
  return is_snapshot ? repository.substr(repository.rfind("--") + 2) : folder.filename().string();
}

bool is_whole_copy(const ModelFolder& folder, const std::string& named_gguf) {
  try {
    if (const auto gguf = named_gguf.empty() ? choose_gguf(folder) : named_gguf) {
      return folder.has_on_disk(gguf_parts(*gguf));
    }
    const bool has_tokenizer =
        folder.has("tokenizer.json") || folder.has("tokenizer.model") || folder.has("vocab.json");
    return has_tokenizer && folder.has("config.json") && folder.has_on_disk(settings_files(folder)) &&
           folder.has_on_disk(weight_files(folder));
  } catch (const InputError&) {
    return false;
  }
}

} // namespace

ModelFiles::ModelFiles(const std::string& spec) : m_origin(spec) {
  if (std::error_code not_a_path; fs::exists(spec, not_a_path)) {
    locate_here(spec);
  } else if (const auto address = parse_hub_address(spec, hub_endpoint())) {
    locate_on_hub(*address);
  } else {
    throw InputError(fmt::format("there is no file or folder '{}', and it is not a hub id", spec),
                     "Give a GGUF, a Hugging Face folder, or an id such as HuggingFaceTB/SmolLM2-135M-Instruct.");
  }
  if (m_gguf.empty()) {
    m_gguf = choose_gguf(m_folder).value_or("");
  }
  if (is_gguf()) {
    m_name = gguf_model_name(m_gguf);
    m_weights = gguf_parts(m_gguf);
    return;
  }
  // The cheapest refusals come first.
  JsonSection config;
  if (m_folder.has("config.json")) {
    fetch({"config.json"});
    config = read_config(m_folder);
    fetch(settings_files(m_folder));
  }
  m_weights = weight_files(m_folder);
  refuse_if_quantized(config);
}

// Merging an adapter leaves the base model's quantization_config beside 16-bit weights, so the tensors decide.
void ModelFiles::refuse_if_quantized(const JsonSection& config) {
  // The second key is MLX's.
  const char* key = config.find("quantization_config") != nullptr ? "quantization_config" : "quantization";
  if (config.find(key) == nullptr) {
    return;
  }
  for (const std::string& name : m_weights) {
    const fs::path path = m_folder.path / name;
    const auto tensors = m_snapshot && !fs::exists(path)
                             ? parse_safetensors_header(m_snapshot->read_start(name, holds_safetensors_header), name)
                             : parse_safetensors_header(MappedFile(path).bytes(), path);
    if (const auto packed = std::ranges::find_if(tensors, is_quantized_weight); packed != tensors.end()) {
      throw InputError(fmt::format("{} is already quantized: its config.json has {} ({}), and {} is {}", m_folder.label,
                                   key, config.section(key).text("quant_method").value_or("method not stated"),
                                   packed->name, packed->dtype),
                       "Give the unquantized model that it was made from; its model card names it as base_model.");
    }
  }
}

void ModelFiles::locate_here(const fs::path& path) {
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  const std::string file = path.filename();
  const bool means_its_folder = file == "config.json" || (file.starts_with("model") && file.contains(".safetensors")) ||
                                file.starts_with("adapter_") || file.starts_with("pytorch_model");
  if (fs::is_directory(path) || (means_its_folder && !file.ends_with(".gguf"))) {
    m_folder = list_folder(fs::is_directory(path) ? path : parent);
    m_name = folder_name(m_folder.path);
  } else {
    m_folder = {.path = path.parent_path(), .label = parent};
    m_gguf = file;
  }
}

void ModelFiles::locate_on_hub(const HubAddress& address) {
  m_snapshot.emplace(address, [&](const ModelFolder& cached) { return is_whole_copy(cached, address.gguf); });
  m_folder = m_snapshot->folder();
  m_gguf = address.gguf;
  m_name = fs::path(address.repository).filename();
  m_origin = address.repository + "@" + m_snapshot->commit();
  for (const std::string& part : {address.folder, address.gguf}) {
    m_origin += part.empty() ? "" : "/" + part;
  }
}

std::vector<fs::path> ModelFiles::paths() const {
  std::vector<fs::path> all;
  for (const FileNames& names : {m_weights, is_gguf() ? FileNames() : settings_files(m_folder)}) {
    for (const std::string& name : names) {
      all.push_back(m_folder.path / name);
    }
  }
  return all;
}

void ModelFiles::fetch(const FileNames& names) {
  if (m_snapshot) {
    m_snapshot->download(names);
  }
}

void ModelFiles::fetch_weights() {
  fetch(m_weights);
  for (const std::string& name : m_weights) {
    const fs::path path = m_folder.path / name;
    if (!fs::exists(path)) {
      throw InputError(path.string() + (fs::is_symlink(path) ? " is a link to nothing" : " is missing"),
                       "Download or copy every part of the model, with `cp -L` if they are links.");
    }
    if (const auto blob = linked_blob(path); !m_snapshot && blob && !is_intact(*blob)) {
      throw InputError(path.string() + " has changed since it was downloaded: its hash is not the hub's",
                       "Give the model's hub id, and armdyno will fetch it again.");
    }
  }
  if (m_snapshot) {
    m_snapshot->remember();
  }
}

} // namespace armdyno
