#include "cache/folder.hpp"

#include "util/error.hpp"
#include "util/file.hpp"
#include "util/hash.hpp"
#include "util/paths.hpp"

#include <cerrno>
#include <fcntl.h>
#include <sys/file.h>
#include <vector>

namespace armdyno {
namespace {

// Shared by every process that uses the cache. It waits while another process empties it.
const Fd& cache_lock(const fs::path& cache) {
  static const Fd lock = [&] {
    std::error_code ignored;
    fs::create_directories(cache, ignored);
    Fd folder(open(cache.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    flock(folder.get(), LOCK_SH);
    return folder;
  }();
  return lock;
}

// The mark names its own place, so a copy of an entry that the user keeps is not ours.
fs::path mark_of(const fs::path& entry) {
  return entry / fmt::format(".armdyno-{}-{}", entry.parent_path().filename().string(), entry.filename().string());
}

std::vector<fs::path> marked_entries() {
  std::vector<fs::path> entries;
  std::error_code not_ours;
  for (const auto& kind : fs::directory_iterator(cache_dir(), not_ours)) {
    for (const auto& entry : fs::directory_iterator(kind, not_ours)) {
      if (fs::exists(mark_of(entry), not_ours)) {
        entries.push_back(entry);
      }
    }
  }
  return entries;
}

// Links count for nothing, as what they point to is never removed.
uint64_t bytes_in(const fs::directory_entry& entry) {
  std::error_code gone;
  uint64_t bytes = 0;
  if (fs::is_directory(entry.symlink_status(gone))) {
    for (const auto& inner : fs::directory_iterator(entry, gone)) {
      bytes += bytes_in(inner);
    }
  } else if (fs::is_regular_file(entry.symlink_status(gone))) {
    bytes = entry.file_size(gone);
  }
  return gone ? 0 : bytes;
}

} // namespace

fs::path cache_dir() {
  const auto chosen = environment("ARMDYNO_CACHE");
  auto cache = chosen ? fs::absolute(*chosen) : user_cache_dir() / "armdyno";
  cache_lock(cache);
  return cache;
}

fs::path mark_cache_entry(const std::string& kind, const std::string& id) {
  auto mark = mark_of(cache_dir() / kind / id);
  make_directories(mark.parent_path());
  open_file(mark, O_RDONLY | O_CREAT);
  return mark;
}

fs::path cache_folder(const std::string& kind) {
  return mark_cache_entry(kind, sha256("armdyno " + kind).substr(0, 32)).parent_path();
}

std::map<std::string, uint64_t> cache_bytes_by_kind() {
  std::map<std::string, uint64_t> bytes;
  for (const auto& entry : marked_entries()) {
    bytes[entry.parent_path().filename()] += bytes_in(fs::directory_entry(entry));
  }
  return bytes;
}

void claim_cache() {
  const auto cache = cache_dir();
  if (flock(cache_lock(cache).get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw SystemError("another armdyno run is using " + cache.string(), "Let it finish, then clean again.");
  }
}

void empty_cache() {
  claim_cache();
  for (const auto& entry : marked_entries()) {
    // The mark goes last, so that a removal which is cut short is taken up again.
    if (!fs::is_symlink(entry)) {
      remove_all_but(mark_of(entry));
    }
    fs::remove_all(entry);
    if (const auto kind = entry.parent_path(); !fs::is_symlink(kind) && fs::is_empty(kind)) {
      fs::remove(kind);
    }
  }
}

} // namespace armdyno
