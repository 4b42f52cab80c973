#include "model/hub/download.hpp"

#include "cache/file_hash.hpp"
#include "model/disk_space.hpp"
#include "model/hub/retry.hpp"
#include "util/file.hpp"
#include "util/hash.hpp"
#include "util/progress.hpp"
#include "util/units.hpp"

#include <fcntl.h>

namespace armdyno {
namespace {

// Git hashes a small file with its size before it.
Hasher hasher_for(const HubFile& file) {
  if (file.hash.size() != k_sha1_digits) {
    return Hasher();
  }
  Hasher hasher(Hasher::Algorithm::sha1);
  hasher.update(fmt::format("blob {}{}", file.bytes, '\0'));
  return hasher;
}

// The start of a file on disk, with its running hash.
class PartialFile {
public:
  PartialFile(fs::path path, HubFile expected)
      : m_path(std::move(path)), m_expected(std::move(expected)),
        m_fd(open_file(m_path, O_WRONLY | O_CREAT | O_APPEND)) {
    if (fs::file_size(m_path) > m_expected.bytes) {
      fs::resize_file(m_path, 0);
    }
    hash_what_is_there();
  }

  uint64_t size() const { return m_size; }

  void clear() {
    fs::resize_file(m_path, 0);
    hash_what_is_there();
  }

  void append(std::string_view bytes) {
    write_all(m_fd, bytes, m_path);
    m_hasher.update(bytes);
    m_size += bytes.size();
  }

  bool finish_and_check() { return m_hasher.finish() == m_expected.hash; }

private:
  void hash_what_is_there() {
    constexpr size_t step = 16U << 20U;
    m_hasher = hasher_for(m_expected);
    const MappedFile file(m_path);
    m_size = file.bytes().size();
    Progress progress("Reading the unfinished download", static_cast<double>(m_size));
    for (size_t offset = 0; offset < m_size; offset += step) {
      check_interrupt();
      m_hasher.update(file.bytes().substr(offset, step));
      progress.advance(step);
    }
  }

  fs::path m_path;
  HubFile m_expected;
  Fd m_fd;
  Hasher m_hasher;
  uint64_t m_size = 0;
};

void download_rest(HubClient& hub, const std::string& commit, const std::string& path, uint64_t total,
                   PartialFile& partial) {
  Progress progress(fmt::format("Downloading {} ({})", path, format_bytes(total)), static_cast<double>(total),
                    static_cast<double>(partial.size()));
  const auto receive = [&](uint64_t offset, std::string_view bytes) {
    // The server ignored the range.
    if (offset == 0 && partial.size() > 0) {
      partial.clear();
    }
    if (offset != partial.size() || bytes.size() > total - offset) {
      partial.clear();
      throw TransientError(fmt::format("the server sent other bytes of {} than were asked for", path));
    }
    partial.append(bytes);
    progress.set(static_cast<double>(partial.size()));
  };
  const auto attempt = [&] {
    if (partial.size() < total) {
      hub.download(commit, path, partial.size(), receive);
    }
    if (partial.size() < total) {
      throw TransientError(fmt::format("the download of {} ended early", path));
    }
  };
  with_retries(attempt, [&] { return partial.size(); });
}

} // namespace

void download_blob(HubClient& hub, const std::string& commit, const std::string& path, const HubFile& expected,
                   const fs::path& blob) {
  make_directories(blob.parent_path());
  const fs::path unfinished = blob.string() + ".incomplete";
  PartialFile partial(unfinished, expected);
  require_disk_space(blob.parent_path() / fs::path(path).filename(), expected.bytes - partial.size());
  // What an earlier run left may be the damaged part, so that case gets a second go from the start.
  for (int goes = partial.size() > 0 ? 2 : 1; goes > 0; --goes) {
    download_rest(hub, commit, path, expected.bytes, partial);
    if (partial.finish_and_check()) {
      fs::rename(unfinished, blob);
      return;
    }
    partial.clear();
  }
  fs::remove(unfinished);
  throw SystemError(fmt::format("{} arrived damaged: its hash is not the one that the hub states", path),
                    "Run it again. If this repeats, a proxy or mirror is changing the file.");
}

std::optional<fs::path> linked_blob(const fs::path& file) {
  std::error_code not_a_link;
  const fs::path target = fs::read_symlink(file, not_a_link);
  const std::string hash = target.filename();
  const bool is_blob =
      target.parent_path().filename() == "blobs" && (is_hex(hash, k_sha1_digits) || is_hex(hash, k_sha256_digits));
  return is_blob ? std::optional(file.parent_path() / target) : std::nullopt;
}

bool is_intact(const fs::path& blob) {
  const std::string hash = blob.filename();
  if (!fs::exists(blob)) {
    return false;
  }
  if (hash.size() == k_sha256_digits) {
    return file_sha256(blob) == hash;
  }
  const MappedFile file(blob);
  return hasher_for({hash, file.bytes().size()}).update(file.bytes()).finish() == hash;
}

} // namespace armdyno
