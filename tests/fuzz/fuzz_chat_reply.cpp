#include "chat/reply.hpp"
#include "device/server/events.hpp"

#include <cstdint>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    armdyno::EventParser parser;
    armdyno::ChatReply reply;
    for (const auto& events :
         {parser.feed(bytes.substr(0, size / 2)), parser.feed(bytes.substr(size / 2)), parser.finish()}) {
      for (const auto& event : events) {
        armdyno::add_event(event, reply);
      }
    }
  } catch (const armdyno::Error&) { // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
