#pragma once

#include "model/hub/address.hpp"
#include "model/hub/http.hpp"

namespace armdyno {

struct HubRevision {
  std::string commit;
  std::vector<std::string> files; // paths that stay inside the repository
};

struct HubFile {
  std::string hash; // SHA-256 of the content (64 digits) or, for a small file, Git's SHA-1 of it (40)
  uint64_t bytes = 0;
};

// The hub's HTTP interface, for one repository. Each call is one attempt, and throws TransientError where
// another may succeed. The token goes to the endpoint's own scheme, host and port, and nowhere else.
class HubClient {
public:
  explicit HubClient(HubAddress address);

  HubRevision revision(std::optional<Seconds> timeout);
  HubFile file(const std::string& commit, const std::string& path);
  // Asks for the bytes from `start` on. A server may send them all instead: `receive` is told which it gets.
  void download(const std::string& commit, const std::string& path, uint64_t start,
                const std::function<void(uint64_t offset, std::string_view bytes)>& receive);

private:
  // Follows redirects until a reply is none, or `is_enough` accepts one.
  HttpResponse send(HttpRequest request, const std::function<bool(const HttpResponse&)>& is_enough = {});
  std::string file_url(const std::string& commit, const std::string& path) const;
  [[noreturn]] void throw_refusal(const HttpResponse& response, const std::string& origin) const;

  HubAddress m_address;
  std::string m_endpoint;
  std::string m_token;
  HttpClient m_http;
};

bool is_hex(std::string_view text, size_t digits);
constexpr size_t k_sha1_digits = 40;
constexpr size_t k_sha256_digits = 64;

} // namespace armdyno
