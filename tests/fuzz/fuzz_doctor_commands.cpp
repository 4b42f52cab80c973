#include "doctor/build/compile_commands.hpp"
#include "doctor/checks/app.hpp"
#include "util/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  using namespace armdyno;
  using namespace armdyno::doctor;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  judge_app(describe_commands(parse_build_ninja(bytes)), nullptr);
  judge_app(describe_commands(parse_flags_make(bytes, "ggml-cpu")), nullptr);
  try {
    judge_app(describe_commands(parse_compile_database(bytes, "input")), nullptr);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
