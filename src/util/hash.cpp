#include "util/hash.hpp"

#include "util/error.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <vector>

namespace armdyno {
namespace {

std::string hex(const std::vector<unsigned char>& bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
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

std::string random_hex(size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (RAND_bytes(random.data(), static_cast<int>(bytes)) != 1) {
    throw SystemError("the system's random generator failed", "Run the command again.");
  }
  return hex(random);
}

} // namespace armdyno
