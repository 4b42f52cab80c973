#pragma once

#include "util/error.hpp"
#include "util/json.hpp"

#include <vector>

namespace armdyno {

// The server answered with an error, and still runs.
struct RequestRefused : SystemError {
  explicit RequestRefused(Json refusal);

  Json error; // llama-server's: "type", "message", and for a full context "n_prompt_tokens" and "n_ctx"
};

// Splits llama-server's response, which is a stream of events or one JSON document, into documents.
class EventParser {
public:
  // Takes the bytes in any pieces, and returns the documents that they complete. Throws RequestRefused for an
  // error, and SystemError for nonsense.
  std::vector<Json> feed(std::string_view bytes);
  // Once the response has ended.
  std::vector<Json> finish() { return feed("\n"); }

private:
  std::string m_pending;
};

// For a reply that lacks what llama-server always sends.
SystemError senseless_reply(const std::exception& cause);

} // namespace armdyno
