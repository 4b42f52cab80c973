#pragma once

#include "model/hub/client.hpp"
#include "model/source/model_folder.hpp"

namespace armdyno {

// One commit of a hub repository, in the cache that huggingface_hub and llama.cpp share.
class HubSnapshot {
public:
  // Asks the hub what the revision is now. If `is_usable` accepts the cached copy, the hub gets one short try,
  // and that copy is used when the hub is offline, slow or failing.
  HubSnapshot(HubAddress address, const std::function<bool(const ModelFolder&)>& is_usable);

  const std::string& commit() const { return m_commit; }
  const ModelFolder& folder() const { return m_folder; }

  // Brings those files of the folder to disk, unless they are there with the right hash.
  void download(const FileNames& names);
  // The first bytes of a file, straight from the hub, until `is_enough` accepts them.
  std::string read_start(const std::string& name, const std::function<bool(std::string_view)>& is_enough);
  // Points the cached revision at this commit. Call it last, so that a failed update keeps the old copy usable.
  void remember() const;

private:
  void use(const std::string& commit);
  void use(const HubRevision& revision);
  bool use_cached_copy();
  void download_file(const std::string& name);

  HubAddress m_address;
  fs::path m_repository;
  HubClient m_hub;
  std::string m_commit;
  ModelFolder m_folder;
};

} // namespace armdyno
