#include "util/hash.hpp"

#include "util/error.hpp"
#include "util/file.hpp"
#include "util/paths.hpp"
#include "util/progress.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <sys/stat.h>
#include <vector>

namespace armdyno {
namespace {

std::string hex(const std::vector<unsigned char>& bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::string hash_contents(const fs::path& path) {
  constexpr size_t step = 16U << 20U;
  const MappedFile file(path);
  Progress progress("Hashing " + path.filename().string(), static_cast<double>(file.bytes().size()));
  Hasher hasher;
  for (size_t offset = 0; offset < file.bytes().size(); offset += step) {
    check_interrupt();
    hasher.update(file.bytes().substr(offset, step));
    progress.advance(step);
  }
  return hasher.finish();
}

} // namespace

Hasher::Hasher(Algorithm algorithm) : m_context(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  EVP_DigestInit_ex(m_context.get(), algorithm == Algorithm::sha256 ? EVP_sha256() : EVP_sha1(), nullptr);
}

Hasher& Hasher::update(std::string_view bytes) {
  EVP_DigestUpdate(m_context.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Hasher::finish() {
  std::vector<unsigned char> digest(EVP_MD_CTX_get_size(m_context.get()));
  EVP_DigestFinal_ex(m_context.get(), digest.data(), nullptr);
  return hex(digest);
}

std::string sha256(std::string_view bytes) {
  return Hasher().update(bytes).finish();
}

std::string file_sha256(const fs::path& path) {
  constexpr off_t worth_remembering = 4 << 20;
  constexpr size_t digest_length = 64;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    throw_errno("read " + path.string());
  }
  if (status.st_size < worth_remembering) {
    return hash_contents(path);
  }
  const auto identity = fmt::format("{} {} {} {} {}", status.st_dev, status.st_ino, status.st_size, status.st_ctime,
                                    fs::last_write_time(path).time_since_epoch().count());
  const auto memo = cache_dir() / "hashes" / sha256(identity);
  if (fs::exists(memo) && fs::file_size(memo) == digest_length) {
    return read_file(memo);
  }
  auto digest = hash_contents(path);
  write_file(memo, digest);
  return digest;
}

std::string random_hex(size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (RAND_bytes(random.data(), static_cast<int>(bytes)) != 1) {
    throw SystemError("the system's random generator failed", "Run the command again.");
  }
  return hex(random);
}

} // namespace armdyno
