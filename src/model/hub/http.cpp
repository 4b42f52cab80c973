#include "model/hub/http.hpp"

#include "util/paths.hpp"
#include "util/text.hpp"
#include "util/version.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <cmath>

namespace armdyno {
namespace {

constexpr size_t k_max_ignored_body_bytes = 1U << 20U;
constexpr long k_receive_buffer_bytes = 512 << 10;

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  HttpResponse response;
  size_t ignored_bytes = 0;
  std::exception_ptr failure; // an exception must not unwind through libcurl
};

size_t on_header(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) {
    transfer->response.headers.clear();
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    transfer->response.headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
  }
  curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->response.status);
  return size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  if (transfer->response.status / 100 != 2) {
    transfer->ignored_bytes += size;
    return transfer->ignored_bytes <= k_max_ignored_body_bytes ? size : 0;
  }
  try {
    transfer->request.receive(transfer->response, {data, size});
    return size;
  } catch (...) {
    transfer->failure = std::current_exception();
    return 0;
  }
}

int on_progress(void* /*user*/, curl_off_t /*total*/, curl_off_t /*done*/, curl_off_t /*total*/, curl_off_t /*done*/) {
  return interrupt_requested() ? 1 : 0;
}

// Zero would mean no limit, and libcurl refuses more than fits in an int.
long milliseconds(Seconds duration) {
  return std::lround(std::clamp(duration.count(), 0.001, 86'400.0) * 1000);
}

// libcurl reads the proxy variables itself, but leaves these to the curl command.
void trust_chosen_authorities(CURL* curl) {
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (const auto bundle = environment(name)) {
      curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());
      curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, bundle->c_str());
    }
  }
  if (const auto folder = environment("SSL_CERT_DIR")) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder->c_str());
  }
}

[[noreturn]] void throw_failure(CURLcode code, const std::string& url) {
  const auto cause = fmt::format("the connection to {} failed: {}", url_origin(url), curl_easy_strerror(code));
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw SystemError(cause, "If your network has its own certificate authority, set CURL_CA_BUNDLE to its file.");
  }
  if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT) {
    throw SystemError(cause, "Check HF_ENDPOINT and the proxy variables.");
  }
  throw TransientError(cause);
}

} // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(Seconds stall_limit) : m_curl(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = m_curl.get();
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, ("armdyno/" + versions().armdyno).c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, k_receive_buffer_bytes);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, milliseconds(stall_limit));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, std::max(milliseconds(stall_limit) / 1000, 1L));
  // Otherwise a time-out waits for a name lookup that hangs.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  trust_chosen_authorities(curl);
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  CURL* curl = m_curl.get();
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const std::string& header : request.headers) {
    headers.reset(curl_slist_append(headers.release(), header.c_str()));
  }
  Transfer transfer{.curl = curl, .request = request};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, request.receive ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, request.timeout ? milliseconds(*request.timeout) : 0L);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  const CURLcode code = curl_easy_perform(curl);
  check_interrupt();
  if (transfer.failure) {
    std::rethrow_exception(transfer.failure);
  }
  if (code != CURLE_OK) {
    throw_failure(code, request.url);
  }
  if (const char* next = nullptr;
      curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &next) == CURLE_OK && next != nullptr) {
    transfer.response.redirect = next;
  }
  return transfer.response;
}

std::string url_origin(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) {
    return {};
  }
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    return text == nullptr ? std::string() : lowercase(CurlText(text, curl_free).get());
  };
  return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT));
}

std::string url_encode(std::string_view text) {
  return CurlText(curl_easy_escape(nullptr, std::string(text).c_str(), static_cast<int>(text.size())), curl_free).get();
}

std::string url_decode(std::string_view text) {
  int size = 0;
  const CurlText decoded(curl_easy_unescape(nullptr, std::string(text).c_str(), static_cast<int>(text.size()), &size),
                         curl_free);
  return {decoded.get(), static_cast<size_t>(size)};
}

} // namespace armdyno
