#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace armdyno {

namespace fs = std::filesystem;

// An owned file descriptor.
class Fd {
public:
  explicit Fd(int fd = -1) : m_fd(fd) {}
  Fd(Fd&& other) noexcept : m_fd(std::exchange(other.m_fd, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(m_fd, other.m_fd);
    return *this;
  }
  ~Fd();

  int get() const { return m_fd; }
  explicit operator bool() const { return m_fd >= 0; }

private:
  int m_fd;
};

// Everything here throws InputError for a wrong path and SystemError for the disk, naming the file.

Fd open_file(const fs::path& path, int flags);
void write_all(const Fd& fd, std::string_view bytes, const fs::path& name);
void make_directories(const fs::path& path);
// Empties the folder that holds `kept`, apart from that.
void remove_all_but(const fs::path& kept);

// Throws InputError, naming `option`, if writing `output` would replace one of `inputs`, by any link or spelling.
void refuse_input_as_output(const fs::path& output, const std::vector<fs::path>& inputs, std::string_view option);

constexpr uint64_t k_max_text_file_bytes = 256U << 20U;
std::string read_file(const fs::path& path, uint64_t max_bytes = k_max_text_file_bytes);

// Replaces the file in one step, creating its folder.
void write_file(const fs::path& path, std::string_view bytes);

// Replaces `to` in one step with a copy.
void copy_file_atomically(const fs::path& from, const fs::path& to);

// Written in a locked scratch folder beside `path`, whose own folder is created. Only commit() publishes. Opening
// one removes the scratch folders that killed writers left there.
class AtomicFile {
public:
  explicit AtomicFile(fs::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  // For writers that want a path or a descriptor of their own. They may keep other files beside it.
  const fs::path& temporary_path() const { return m_temporary; }
  const Fd& fd() const { return m_fd; }
  void commit();

private:
  fs::path m_path;
  fs::path m_temporary;
  Fd m_scratch_lock;
  Fd m_fd;
};

// A whole file, mapped read-only.
class MappedFile {
public:
  explicit MappedFile(const fs::path& path);
  MappedFile(MappedFile&& other) noexcept : m_bytes(std::exchange(other.m_bytes, {})) {}
  ~MappedFile();

  std::string_view bytes() const { return m_bytes; }

private:
  std::string_view m_bytes;
};

// An exclusive flock on a folder, or on a file that is made if need be. It is held until the result is destroyed or
// the process dies. Empty if another holds it.
std::optional<Fd> try_lock_file(const fs::path& path);
// Waits for it, saying once on standard error that it waits for `what`.
Fd lock_file(const fs::path& path, std::string_view what);

// A new private folder under the system's temporary one, removed with its contents.
class TemporaryDirectory {
public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  const fs::path& path() const { return m_path; }

private:
  fs::path m_path;
};

} // namespace armdyno
