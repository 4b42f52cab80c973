// Everything that a device sends back: the reply to a probe, and each kind of file in it.

#include "device/facts/state.hpp"
#include "device/facts/survey.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  const auto files = armdyno::parse_probe({reinterpret_cast<const char*>(data), size});
  armdyno::describe(armdyno::parse_facts(files));
  armdyno::parse_state(files);
  return 0;
}
