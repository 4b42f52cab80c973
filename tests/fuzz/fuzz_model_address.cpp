#include "model/hub/address.hpp"
#include "model/source/model_folder.hpp"
#include "util/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  using namespace armdyno;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    gguf_model_name(std::string(bytes));
    if (const auto address = parse_hub_address(bytes, "https://mirror.example")) {
      if (!is_contained_path(address->repository + "/" + address->revision) ||
          (!address->folder.empty() && !is_contained_path(address->folder))) {
        __builtin_trap();
      }
    }
  } catch (const Error&) { // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
