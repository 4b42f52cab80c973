#include "model/hub/snapshot.hpp"

#include "cache/file_hash.hpp"
#include "model/hub/download.hpp"
#include "model/hub/retry.hpp"
#include "model/hub/settings.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

namespace armdyno {
namespace {

std::string read_reference(const fs::path& file) {
  return fs::is_regular_file(file) ? std::string(trim(read_file(file))) : "";
}

} // namespace

HubSnapshot::HubSnapshot(HubAddress address, const std::function<bool(const ModelFolder&)>& is_usable)
    : m_address(std::move(address)),
      m_repository(hub_cache() / ("models--" + replace_all(m_address.repository, "/", "--"))), m_hub(m_address) {
  const bool has_copy = use_cached_copy() && is_usable(m_folder);
  if (hub_is_offline()) {
    if (!has_copy) {
      throw SystemError(fmt::format("{}@{} is not wholly in {}, and HF_HUB_OFFLINE forbids downloading it",
                                    m_address.repository, m_address.revision, hub_cache().string()),
                        "Unset HF_HUB_OFFLINE, or give the path of the model.");
    }
    return;
  }

  if (!has_copy) {
    with_retries([&] { use(m_hub.revision(std::nullopt)); });
    return;
  }
  try {
    use(m_hub.revision(hub_update_check_limit()));
  } catch (const Error& error) {
    note(fmt::format("Using the cached copy of {}, as {}", m_address.repository, error.what()));
  }
}

void HubSnapshot::use(const std::string& commit) {
  m_commit = commit;
  m_folder = {.path = m_repository / "snapshots" / commit / m_address.folder,
              .label = m_address.folder.empty() ? m_address.repository : m_address.repository + "/" + m_address.folder};
}

void HubSnapshot::use(const HubRevision& revision) {
  use(revision.commit);
  for (const fs::path file : revision.files) {
    if (file.parent_path() == m_address.folder) {
      m_folder.files.insert(file.filename());
    } else if (file.parent_path() == fs::path(m_address.folder) / k_template_folder) {
      m_folder.files.insert(k_template_folder / file.filename());
    }
  }
}

bool HubSnapshot::use_cached_copy() {
  const bool is_commit = is_hex(m_address.revision, k_sha1_digits);
  use(is_commit ? m_address.revision : read_reference(m_repository / "refs" / m_address.revision));
  if (!is_hex(m_commit, k_sha1_digits) || !fs::is_directory(m_folder.path)) {
    return false;
  }
  m_folder.files = list_folder(m_folder.path).files;
  return true;
}

void HubSnapshot::download(const FileNames& names) {
  for (const std::string& name : names) {
    if (!m_folder.has(name)) {
      throw InputError(fmt::format("{} has no file {}", m_folder.label, name), "Check the address.");
    }
    if (!m_folder.has_on_disk({name})) {
      download_file(name);
    } else if (const auto blob = linked_blob(m_folder.path / name); blob && !is_intact(*blob)) {
      const auto damage = fmt::format("{} of {} has changed since it was downloaded", name, m_folder.label);
      if (hub_is_offline()) {
        throw SystemError(damage + ", and HF_HUB_OFFLINE forbids fetching it again", "Unset HF_HUB_OFFLINE.");
      }
      note(damage + "; fetching it again");
      download_file(name);
    }
  }
}

std::string HubSnapshot::read_start(const std::string& name, const std::function<bool(std::string_view)>& is_enough) {
  struct Enough : std::exception {};
  std::string start;
  const auto receive = [&](uint64_t offset, std::string_view bytes) {
    start.resize(offset);
    if (is_enough(start.append(bytes))) {
      throw Enough();
    }
  };
  try {
    with_retries([&] { m_hub.download(m_commit, fs::path(m_address.folder) / name, 0, receive); });
  } catch (const Enough&) { // NOLINT(bugprone-empty-catch): it only ends the transfer
  }
  return start;
}

void HubSnapshot::download_file(const std::string& name) {
  const std::string path = fs::path(m_address.folder) / name;
  HubFile file;
  with_retries([&] { file = m_hub.file(m_commit, path); });
  const bool is_weights = name.ends_with(".safetensors") || lowercase(name).ends_with(".gguf");
  if (!is_weights && file.bytes > k_max_text_file_bytes) {
    throw InputError(fmt::format("{} of {} is larger than the limit of {}", name, m_folder.label,
                                 format_bytes(k_max_text_file_bytes)),
                     "Check that it is the right repository.");
  }
  const fs::path blob = m_repository / "blobs" / file.hash;
  const Fd lock = lock_file(hub_cache() / ".locks" / m_repository.filename() / (file.hash + ".lock"), name);
  if (!is_intact(blob)) {
    // People edit a cached configuration through its link.
    if (fs::exists(blob) && !is_weights) {
      const fs::path kept = m_repository / fmt::format("changed-{}-{}", file_sha256(blob).substr(0, 8),
                                                       fs::path(name).filename().string());
      copy_file_atomically(blob, kept);
      note(fmt::format("The changed {} is kept as {}", name, kept.string()));
    }
    download_blob(m_hub, m_commit, path, file, blob);
  }
  const fs::path link = m_folder.path / name;
  if (!fs::exists(link)) {
    make_directories(link.parent_path());
    fs::remove(link); // it may dangle
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
  }
}

void HubSnapshot::remember() const {
  const fs::path reference = m_repository / "refs" / m_address.revision;
  if (m_address.revision != m_commit && read_reference(reference) != m_commit) {
    write_file(reference, m_commit);
  }
}

} // namespace armdyno
