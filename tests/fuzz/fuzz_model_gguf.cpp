#include "model/gguf/header.hpp"
#include "util/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  using namespace armdyno;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    const GgufHeader header(bytes, "input");
    const GgufInfo info = describe_gguf(header);
    info.bytes_read_per_token();
    info.weights_per_token();
    // As when a file is joined or quantized.
    gguf_set_kv(gguf_context_ptr(gguf_init_empty()).get(), header.get());
  } catch (const Error&) { // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
