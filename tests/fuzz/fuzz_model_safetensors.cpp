#include "model/convert/safetensors.hpp"
#include "util/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  using namespace armdyno;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    for (const StoredTensor& tensor : parse_safetensors(bytes, "input")) {
      if (tensor.offset > size) {
        __builtin_trap();
      }
    }
  } catch (const Error&) { // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
