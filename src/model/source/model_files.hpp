#pragma once

#include "model/hub/snapshot.hpp"

namespace armdyno {

// The files behind a MODEL argument, whether they are here or on the hub.
class ModelFiles {
public:
  // Fetches only the small files, and refuses what is plainly not a usable model.
  explicit ModelFiles(const std::string& spec);

  const std::string& name() const { return m_name; }
  const std::string& origin() const { return m_origin; }
  const ModelFolder& folder() const { return m_folder; }
  bool is_gguf() const { return !m_gguf.empty(); }
  // Safetensors files or the parts of a GGUF, which may not be on disk yet.
  const FileNames& weights() const { return m_weights; }
  // The weights, and for a checkpoint its settings files.
  std::vector<fs::path> paths() const;

  // Weights of the hub's cache that no longer match their hash are fetched again or, given by path, refused.
  void fetch_weights();

private:
  void locate_here(const fs::path& path);
  void locate_on_hub(const HubAddress& address);
  void refuse_if_quantized(const JsonSection& config);
  void fetch(const FileNames& names);

  std::string m_name;
  std::string m_origin;
  std::optional<HubSnapshot> m_snapshot;
  ModelFolder m_folder;
  std::string m_gguf;
  FileNames m_weights;
};

} // namespace armdyno
