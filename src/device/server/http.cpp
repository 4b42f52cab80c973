#include "device/server/http.hpp"

#include <curl/curl.h>

#include <fcntl.h>
#include <memory>

namespace armdyno {
namespace {

void use_socket(CURL* transfer, const Fd& socket) {
  const curl_opensocket_callback copy = [](void* fd, curlsocktype /*purpose*/, curl_sockaddr* /*address*/) {
    return fcntl(static_cast<const Fd*>(fd)->get(), F_DUPFD_CLOEXEC, 0);
  };
  const curl_sockopt_callback connected = [](void* /*data*/, curl_socket_t /*fd*/, curlsocktype /*purpose*/) {
    return CURL_SOCKOPT_ALREADY_CONNECTED;
  };
  curl_easy_setopt(transfer, CURLOPT_OPENSOCKETFUNCTION, copy);
  curl_easy_setopt(transfer, CURLOPT_OPENSOCKETDATA, &socket);
  curl_easy_setopt(transfer, CURLOPT_SOCKOPTFUNCTION, connected);
  curl_easy_setopt(transfer, CURLOPT_PROXY, "");
}

} // namespace

std::optional<std::string> exchange_http(const Fd& socket, const ServerRequest& request,
                                         const std::function<bool(std::string_view)>& receive) {
  const std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> transfers(curl_multi_init(), curl_multi_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(curl_slist_append(nullptr, "Content-Type: application/json"),
                        ("Authorization: Bearer " + request.key).c_str()),
      curl_slist_free_all);
  const std::unique_ptr<CURL, void (*)(CURL*)> transfer(curl_easy_init(), curl_easy_cleanup);
  std::string received;
  const curl_write_callback keep = [](char* bytes, size_t /*one*/, size_t count, void* into) {
    static_cast<std::string*>(into)->append(bytes, count);
    return count;
  };
  use_socket(transfer.get(), socket);
  curl_easy_setopt(transfer.get(), CURLOPT_URL, ("http://127.0.0.1" + request.path).c_str());
  curl_easy_setopt(transfer.get(), CURLOPT_HTTPHEADER, headers.get());
  if (request.json) {
    curl_easy_setopt(transfer.get(), CURLOPT_POSTFIELDS, request.json->c_str());
  }
  curl_easy_setopt(transfer.get(), CURLOPT_WRITEFUNCTION, keep);
  curl_easy_setopt(transfer.get(), CURLOPT_WRITEDATA, &received);
  curl_multi_add_handle(transfers.get(), transfer.get());
  for (int running = 1; running > 0;) {
    curl_multi_poll(transfers.get(), nullptr, 0, 100, nullptr);
    curl_multi_perform(transfers.get(), &running);
    if (!receive(std::exchange(received, {}))) {
      return std::nullopt;
    }
  }
  int left = 0;
  const CURLMsg* outcome = curl_multi_info_read(transfers.get(), &left);
  const CURLcode code = outcome != nullptr ? outcome->data.result : CURLE_FAILED_INIT;
  return code == CURLE_OK ? std::nullopt : std::optional<std::string>(curl_easy_strerror(code));
}

} // namespace armdyno
