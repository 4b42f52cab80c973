#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace armdyno {

class Hasher {
public:
  enum class Algorithm { sha256, sha1 };

  explicit Hasher(Algorithm algorithm = Algorithm::sha256);
  Hasher& update(std::string_view bytes);
  // Lower-case hex. Ends the hasher's use.
  std::string finish();

private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> m_context;
};

std::string sha256(std::string_view bytes);

// `bytes` bytes from the system's secure generator, as hex.
std::string random_hex(size_t bytes);

} // namespace armdyno
