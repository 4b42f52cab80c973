#include "cache/record.hpp"

#include "util/file.hpp"
#include "util/json.hpp"

#include <fmt/core.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <sys/stat.h>

namespace armdyno {
namespace {

constexpr size_t k_checksum_digits = 32;

const std::string& boot_id() {
  constexpr const char* path = "/proc/sys/kernel/random/boot_id";
  static const std::string id = fs::exists(path) ? read_file(path) : "";
  return id;
}

} // namespace

std::string checksum(std::initializer_list<std::string_view> pieces) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  for (const auto piece : pieces) {
    XXH3_128bits_update(&state, piece.data(), piece.size());
  }
  const XXH128_hash_t sum = XXH3_128bits_digest(&state);
  return fmt::format("{:016x}{:016x}", sum.high64, sum.low64);
}

void write_record(const fs::path& path, const Json& value) {
  std::string bytes;
  Json::to_msgpack(value, bytes);
  AtomicFile file(path);
  file.write(checksum({bytes}));
  file.write(bytes);
  file.commit();
}

std::optional<Json> read_record(const fs::path& path) {
  if (!fs::exists(path)) {
    return std::nullopt;
  }
  const MappedFile file(path);
  const auto stored_sum = file.bytes().substr(0, k_checksum_digits);
  const auto bytes = file.bytes().substr(stored_sum.size());
  if (checksum({bytes}) != stored_sum) {
    return std::nullopt;
  }
  return std::optional<Json>(std::in_place, Json::from_msgpack(bytes));
}

std::optional<FileIdentity> file_identity(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    return std::nullopt;
  }
  const auto inode = fmt::format("{}-{}", status.st_dev, status.st_ino);
  return FileIdentity{inode,
                      fmt::format("{} {} {}.{} {}.{} {}", inode, status.st_size, status.st_mtim.tv_sec,
                                  status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec, boot_id())};
}

} // namespace armdyno
