#include "util/file.hpp"

#include "util/error.hpp"
#include "util/hash.hpp"
#include "util/interrupt.hpp"
#include "util/progress.hpp"
#include "util/units.hpp"

#include <array>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace armdyno {
namespace {

// A scratch folder's name vouches for itself, so that nothing of the user's is taken for one.
std::string scratch_name(const std::string& token) {
  return fmt::format("{}{}.partial", token, sha256("armdyno scratch " + token).substr(0, 8));
}

constexpr size_t k_scratch_token_digits = 8;

Fd lock_folder(const fs::path& folder, int flags) {
  Fd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return flock(fd.get(), LOCK_EX | flags) == 0 ? std::move(fd) : Fd();
}

void remove_dead_scratch(const fs::path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".partial") && name == scratch_name(name.substr(0, k_scratch_token_digits))) {
      if (const Fd unused = lock_folder(entry, LOCK_NB)) {
        fs::remove_all(entry, ignored);
      }
    }
  }
}

} // namespace

Fd::~Fd() {
  if (m_fd >= 0) {
    close(m_fd);
  }
}

Fd open_file(const fs::path& path, int flags) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!fd) {
    throw_errno("open " + path.string());
  }
  return fd;
}

void write_all(const Fd& fd, std::string_view bytes, const fs::path& name) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) {
      throw_errno("write " + name.string());
    }
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void make_directories(const fs::path& path) {
  std::error_code error;
  if (!path.empty() && !fs::create_directories(path, error) && error) {
    errno = error.value();
    throw_errno("create the folder " + path.string());
  }
}

void remove_all_but(const fs::path& kept) {
  for (const auto& entry : fs::directory_iterator(kept.parent_path())) {
    if (entry.path() != kept) {
      fs::remove_all(entry);
    }
  }
}

void refuse_input_as_output(const fs::path& output, const std::vector<fs::path>& inputs, std::string_view option) {
  // A step at a time, since in new/../model.gguf the folder that does not exist yet would be made.
  std::error_code missing;
  fs::path written;
  for (const auto& step : fs::absolute(output, missing)) {
    written = fs::weakly_canonical(written / step, missing);
  }
  for (const auto& input : inputs) {
    if (fs::equivalent(input, written, missing)) {
      throw InputError(
          fmt::format("writing {} would replace the command's own input, {}", output.string(), input.string()),
          fmt::format("Give {} another name.", option));
    }
  }
}

std::string read_file(const fs::path& path, uint64_t max_bytes) {
  const Fd fd = open_file(path, O_RDONLY);
  std::string bytes;
  std::array<char, 1U << 16U> buffer; // /proc files and pipes report no size
  while (const ssize_t count = read(fd.get(), buffer.data(), buffer.size())) {
    if (count < 0 && errno != EINTR) {
      throw_errno("read " + path.string());
    }
    check_interrupt();
    bytes.append(buffer.data(), std::max<ssize_t>(count, 0));
    if (bytes.size() > max_bytes) {
      throw InputError(fmt::format("{} is larger than the limit of {}", path.string(), format_bytes(max_bytes)),
                       "Check that it is the right file.");
    }
  }
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

void copy_file_atomically(const fs::path& from, const fs::path& to) {
  const MappedFile source(from);
  write_file(to, source.bytes());
}

AtomicFile::AtomicFile(fs::path path) : m_path(std::move(path)) {
  if (fs::exists(m_path) && !fs::is_regular_file(m_path)) {
    throw InputError(m_path.string() + " exists and is not a regular file", "Give the name of a file to write.");
  }
  make_directories(m_path.parent_path());
  const fs::path folder = m_path.has_parent_path() ? m_path.parent_path() : ".";
  remove_dead_scratch(folder);
  fs::path scratch;
  // Until it is locked, another writer may take it for a dead one.
  while (!fs::exists(scratch)) {
    scratch = folder / scratch_name(random_hex(k_scratch_token_digits / 2));
    if (mkdir(scratch.c_str(), 0777) != 0) {
      throw_errno("write " + m_path.string());
    }
    m_scratch_lock = lock_folder(scratch, 0);
  }
  m_temporary = scratch / "file.partial";
  m_fd = open_file(m_temporary, O_RDWR | O_CREAT | O_TRUNC);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  fs::remove_all(m_temporary.parent_path(), ignored);
}

void AtomicFile::write(std::string_view bytes) {
  write_all(m_fd, bytes, m_path);
}

void AtomicFile::commit() {
  if (rename(m_temporary.c_str(), m_path.c_str()) != 0) {
    throw_errno("write " + m_path.string());
  }
}

MappedFile::MappedFile(const fs::path& path) {
  const Fd fd = open_file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (fstat(fd.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw InputError(path.string() + " is not a regular file", "Check the path.");
  }
  if (status.st_size == 0) {
    return;
  }
  const void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, fd.get(), 0);
  if (start == MAP_FAILED) {
    throw_errno("map " + path.string());
  }
  m_bytes = {static_cast<const char*>(start), static_cast<size_t>(status.st_size)};
}

MappedFile::~MappedFile() {
  if (!m_bytes.empty()) {
    munmap(const_cast<char*>(m_bytes.data()), m_bytes.size());
  }
}

std::optional<Fd> try_lock_file(const fs::path& path) {
  make_directories(path.parent_path());
  Fd fd = open_file(path, fs::is_directory(path) ? O_RDONLY : O_RDWR | O_CREAT);
  if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0) {
    return fd;
  }
  if (errno != EWOULDBLOCK) {
    throw_errno("lock " + path.string());
  }
  return std::nullopt;
}

Fd lock_file(const fs::path& path, std::string_view what) {
  auto lock = try_lock_file(path);
  if (!lock) {
    note(fmt::format("Waiting for {}, which another process is using", what));
  }
  for (; !lock; lock = try_lock_file(path)) {
    interruptible_sleep(Seconds(0.2));
  }
  return std::move(*lock);
}

TemporaryDirectory::TemporaryDirectory() {
  std::string name = fs::temp_directory_path() / "armdyno-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw_errno("create a folder in " + fs::temp_directory_path().string());
  }
  m_path = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(m_path, ignored);
}

} // namespace armdyno
