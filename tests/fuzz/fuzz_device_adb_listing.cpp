#include "device/transport/adb.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  for (const auto& entry : armdyno::parse_adb_devices({reinterpret_cast<const char*>(data), size})) {
    armdyno::why_unreachable(entry);
  }
  return 0;
}
