#include "model/hub/client.hpp"

#include "model/hub/settings.hpp"
#include "model/source/model_folder.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <curl/curl.h>

#include <algorithm>

namespace armdyno {
namespace {

constexpr int k_max_redirects = 10;
constexpr size_t k_max_listing_bytes = 64U << 20U;
constexpr const char* k_mirror_remedy = "Check that HF_ENDPOINT, if set, is a Hugging Face hub, and run it again.";

// Retry-After holds seconds or a date. The hub's own header is like `"api";r=0;t=55`.
std::optional<Seconds> asked_wait(const HttpResponse& response) {
  const std::string after = response.header("retry-after");
  if (const auto seconds = parse_number<unsigned>(after)) {
    return Seconds(*seconds);
  }
  if (const time_t date = curl_getdate(after.c_str(), nullptr); date > 0) {
    return Seconds(std::max(std::difftime(date, std::time(nullptr)), 0.0));
  }
  const std::string limit = response.header("ratelimit");
  for (const std::string_view field : split(limit, ';')) {
    if (response.status == 429 && trim(field).starts_with("t=")) {
      return Seconds(parse_number<unsigned>(trim(field).substr(2)).value_or(1));
    }
  }
  return std::nullopt;
}

std::string unquoted_etag(std::string_view etag) {
  return replace_all(std::string(etag.substr(etag.starts_with("W/") ? 2 : 0)), "\"", "");
}

// From "bytes 100-199/200".
uint64_t first_offset(const HttpResponse& response) {
  if (response.status != 206) {
    return 0;
  }
  const std::string range = response.header("content-range");
  const auto start = parse_number<uint64_t>(replace_all(range.substr(0, range.find('-')), "bytes", ""));
  if (!start) {
    throw TransientError("the server sent a part of a file without saying which");
  }
  return *start;
}

} // namespace

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

HubClient::HubClient(HubAddress address)
    : m_address(std::move(address)), m_endpoint(hub_endpoint()), m_token(hub_token()), m_http(hub_stall_limit()) {
  if (!url_origin(m_endpoint).starts_with("http")) {
    throw InputError("HF_ENDPOINT is not a web address", "Set it to one like https://huggingface.co, or unset it.");
  }
}

HubRevision HubClient::revision(std::optional<Seconds> timeout) {
  std::string body;
  const auto collect = [&](const HttpResponse& /*response*/, std::string_view bytes) {
    if (body.append(bytes).size() > k_max_listing_bytes) {
      throw SystemError("the hub's list of files is over the limit of " + format_bytes(k_max_listing_bytes),
                        k_mirror_remedy);
    }
  };
  send({.url = fmt::format("{}/api/models/{}/revision/{}", m_endpoint, m_address.repository,
                           url_encode(m_address.revision)),
        .receive = collect,
        .timeout = timeout});
  HubRevision found;
  try {
    const JsonSection reply(body, "the reply");
    found.commit = reply.text("sha").value_or("");
    for (const JsonSection& file : reply.sections("siblings")) {
      found.files.push_back(file.text("rfilename").value_or(""));
    }
  } catch (const InputError&) {
    found.commit.clear();
  }
  if (!is_hex(found.commit, k_sha1_digits)) {
    throw SystemError(url_origin(m_endpoint) + " answered with something other than a model's description",
                      "If the network has a login page, sign in. Otherwise check HF_ENDPOINT.");
  }
  if (const auto stray = std::ranges::find_if_not(found.files, is_contained_path); stray != found.files.end()) {
    throw InputError(
        fmt::format("{} lists the file {}, whose name leads outside its folder", m_address.repository, *stray),
        "Do not trust this repository; use another.");
  }
  return found;
}

HubFile HubClient::file(const std::string& commit, const std::string& path) {
  // The hub's redirect describes the file. The storage that it leads to has an ETag of another kind.
  std::string etag;
  std::string size;
  const HttpResponse last = send({.url = file_url(commit, path)}, [&](const HttpResponse& response) {
    etag = etag.empty() ? response.header("x-linked-etag") : etag;
    size = size.empty() ? response.header("x-linked-size") : size;
    return !etag.empty() && !size.empty();
  });
  const std::string hash = unquoted_etag(etag.empty() ? last.header("etag") : etag);
  const auto bytes = parse_number<uint64_t>(size.empty() ? last.header("content-length") : size);
  if (!bytes || !(is_hex(hash, k_sha1_digits) || is_hex(hash, k_sha256_digits))) {
    throw SystemError(fmt::format("the hub gave no hash or no size for {}, so it cannot be checked", path),
                      k_mirror_remedy);
  }
  return {hash, *bytes};
}

void HubClient::download(const std::string& commit, const std::string& path, uint64_t start,
                         const std::function<void(uint64_t, std::string_view)>& receive) {
  uint64_t received = 0;
  HttpRequest request{.url = file_url(commit, path),
                      .receive = [&](const HttpResponse& response, std::string_view bytes) {
                        receive(first_offset(response) + received, bytes);
                        received += bytes.size();
                      }};
  if (start == 0) {
    send(request);
    return;
  }
  HttpRequest rest = request;
  rest.headers.push_back(fmt::format("Range: bytes={}-", start));
  if (send(rest).status == 416) {
    send(request);
  }
}

std::string HubClient::file_url(const std::string& commit, const std::string& path) const {
  return fmt::format("{}/{}/resolve/{}/{}", m_endpoint, m_address.repository, commit,
                     replace_all(url_encode(path), "%2F", "/"));
}

HttpResponse HubClient::send(HttpRequest request, const std::function<bool(const HttpResponse&)>& is_enough) {
  const std::string home = url_origin(m_endpoint);
  const bool is_ranged = !request.headers.empty();
  request.headers.emplace_back("Accept-Encoding: identity");
  for (int hop = 0; hop <= k_max_redirects; ++hop) {
    const std::string origin = url_origin(request.url);
    if (!origin.starts_with("https:") && (home.starts_with("https:") || !origin.starts_with("http:"))) {
      throw SystemError(fmt::format("the hub redirected to {}, which is not a secure web address", origin),
                        k_mirror_remedy);
    }
    HttpRequest signed_request = request;
    if (origin == home && !m_token.empty()) {
      signed_request.headers.push_back("Authorization: Bearer " + m_token);
    }
    HttpResponse response = m_http.send(signed_request);
    if (response.status / 100 != 2 && response.redirect.empty() && !(is_ranged && response.status == 416)) {
      throw_refusal(response, origin);
    }
    if ((is_enough && is_enough(response)) || response.redirect.empty()) {
      return response;
    }
    request.url = response.redirect;
  }
  throw SystemError(fmt::format("the hub redirected more than {} times", k_max_redirects), k_mirror_remedy);
}

void HubClient::throw_refusal(const HttpResponse& response, const std::string& origin) const {
  const std::string& name = m_address.repository;
  const std::string code = response.header("x-error-code");
  std::string message = response.header("x-error-message");
  if (!m_token.empty()) {
    message = replace_all(message, m_token, "(token)");
  }
  const auto answer = fmt::format("HTTP {}{}{}", response.status, message.empty() ? "" : ": ", message.substr(0, 300));
  const std::string get_token = m_token.empty() ? "set HF_TOKEN to a token from https://huggingface.co/settings/tokens"
                                                : "check that your token is valid and may read it";
  // Storage refuses a signed address that has expired, and the next attempt gets a new one.
  if (response.status == 408 || response.status == 429 || response.status >= 500 || origin != url_origin(m_endpoint)) {
    throw TransientError(
        fmt::format("{} {} ({})", origin, response.status == 429 ? "is limiting our rate" : "failed", answer),
        asked_wait(response));
  }
  if (code == "GatedRepo") {
    throw InputError(fmt::format("{} is gated ({})", name, answer),
                     fmt::format("Accept its terms at https://huggingface.co/{}, and {}.", name, get_token));
  }
  if (code == "RevisionNotFound") {
    throw InputError(fmt::format("{} has no revision {}", name, m_address.revision),
                     "Give one of its branches, tags or commits after the @.");
  }
  if (code == "EntryNotFound") {
    throw SystemError(fmt::format("the hub lacks a file that it lists for {} ({})", name, answer), k_mirror_remedy);
  }
  // Without a token, a missing repository and a private one both give 401.
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    throw InputError(fmt::format("{} is neither a path here nor a model that the hub lets you read ({})", name, answer),
                     fmt::format("Check the spelling. If it is private, {}.", get_token));
  }
  throw SystemError(fmt::format("the hub refused a request for {} ({})", name, answer), k_mirror_remedy);
}

} // namespace armdyno
