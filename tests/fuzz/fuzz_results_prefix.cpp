#include "results/shared_prefix.hpp"
#include "util/error.hpp"

#include <cstdint>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  try {
    auto request = armdyno::SharedPrefix(std::string(reinterpret_cast<const char*>(data), size)).body();
    armdyno::add_message(request, "user", "Hello");
    armdyno::request_text(request);
  } catch (const armdyno::Error&) { // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
