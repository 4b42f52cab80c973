#include "cache/file_hash.hpp"

#include "cache/folder.hpp"
#include "cache/record.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"

namespace armdyno {
namespace {

std::string hash_contents(const fs::path& path, std::string_view bytes) {
  constexpr size_t step = 16U << 20U;
  Progress progress("Hashing " + path.filename().string(), static_cast<double>(bytes.size()));
  Hasher hasher;
  for (size_t offset = 0; offset < bytes.size(); offset += step) {
    check_interrupt();
    hasher.update(bytes.substr(offset, step));
    progress.advance(step);
  }
  return hasher.finish();
}

} // namespace

std::string file_sha256(const fs::path& path) {
  constexpr size_t worth_remembering = 4U << 20U;
  const auto identity = file_identity(path);
  if (!identity) {
    throw_errno("read " + path.string());
  }
  const MappedFile file(path);
  if (file.bytes().size() < worth_remembering) {
    return sha256(file.bytes());
  }
  const auto memo = cache_folder("hashes") / identity->inode;
  if (const auto stored = read_record(memo); stored && stored->at("version") == identity->version) {
    return stored->at("sha256");
  }
  auto digest = hash_contents(path, file.bytes());
  write_record(memo, {{"version", identity->version}, {"sha256", digest}});
  return digest;
}

} // namespace armdyno
