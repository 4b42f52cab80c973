#include "chat/reply.hpp"

#include <cstdint>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    armdyno::ReplyParser parser;
    parser.feed(bytes.substr(0, size / 2));
    parser.feed(bytes.substr(size / 2));
    parser.finish();
  } catch (const armdyno::Error&) { // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
