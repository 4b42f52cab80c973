#include "doctor/binary/library.hpp"
#include "doctor/checks/app.hpp"
#include "util/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  using namespace armdyno;
  using namespace armdyno::doctor;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    App app;
    app.add(inspect_library(bytes, "libggml-cpu.so", "input"));
    judge_app(app, nullptr);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
