#include "chat/conversation.hpp"

#include "util/json.hpp"

#include <curl/curl.h>

namespace armdyno {
namespace {

// Gives `receive` the response in pieces, and an empty piece at least ten times a second, until it returns false.
CURLcode post(const std::string& url, const std::string& key, const std::string& body,
              const std::function<bool(std::string_view)>& receive) {
  const std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> transfers(curl_multi_init(), curl_multi_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(curl_slist_append(nullptr, "Content-Type: application/json"),
                        ("Authorization: Bearer " + key).c_str()),
      curl_slist_free_all);
  const std::unique_ptr<CURL, void (*)(CURL*)> request(curl_easy_init(), curl_easy_cleanup);
  std::string received;
  const curl_write_callback keep = [](char* bytes, size_t /*one*/, size_t count, void* into) {
    static_cast<std::string*>(into)->append(bytes, count);
    return count;
  };
  curl_easy_setopt(request.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(request.get(), CURLOPT_PROXY, ""); // http_proxy would get the key and the conversation
  curl_easy_setopt(request.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(request.get(), CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(request.get(), CURLOPT_WRITEFUNCTION, keep);
  curl_easy_setopt(request.get(), CURLOPT_WRITEDATA, &received);
  curl_multi_add_handle(transfers.get(), request.get());
  for (int running = 1; running > 0;) {
    curl_multi_poll(transfers.get(), nullptr, 0, 100, nullptr);
    curl_multi_perform(transfers.get(), &running);
    if (!receive(std::exchange(received, {}))) {
      return CURLE_ABORTED_BY_CALLBACK;
    }
  }
  int left = 0;
  const CURLMsg* outcome = curl_multi_info_read(transfers.get(), &left);
  return outcome != nullptr ? outcome->data.result : CURLE_FAILED_INIT;
}

} // namespace

std::string Conversation::request_body(const std::string& message) const {
  Json messages = Json::array();
  for (const auto& [question, answer] : m_turns) {
    messages.push_back({{"role", "user"}, {"content", question}});
    messages.push_back({{"role", "assistant"}, {"content", answer}});
  }
  messages.push_back({{"role", "user"}, {"content", message}});
  return json_line({{"messages", messages}, {"stream", true}, {"timings_per_token", true}});
}

Reply Conversation::ask(const std::string& message, const Listener& listener) {
  ReplyParser parser;
  const Stopwatch clock;
  std::optional<double> first_token_ms;
  const auto receive = [&](std::string_view bytes) {
    check_interrupt();
    m_server.check_alive();
    parser.feed(bytes);
    if (!first_token_ms && !(parser.reply().text.empty() && parser.reply().thinking.empty())) {
      first_token_ms = 1000 * clock.elapsed().count();
    }
    return listener(parser.reply());
  };
  const CURLcode result =
      post(*m_server.url() + "/v1/chat/completions", m_server.key(), request_body(message), receive);
  if (result == CURLE_OK) {
    parser.finish();
  }
  Reply reply = parser.reply();
  if (reply.finish_reason.empty() && result != CURLE_ABORTED_BY_CALLBACK) {
    m_server.explain_failure(result == CURLE_OK ? "its reply broke off" : curl_easy_strerror(result));
  }
  reply.first_token_ms = first_token_ms;
  if (m_server.target().device.facts.emulated) {
    reply.first_token_ms = reply.decode_tok_s = std::nullopt;
  }
  if (!reply.text.empty()) {
    m_turns.emplace_back(message, reply.text);
  }
  return reply;
}

} // namespace armdyno
