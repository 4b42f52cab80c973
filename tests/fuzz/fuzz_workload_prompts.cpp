#include "util/error.hpp"
#include "workload/prompts.hpp"

#include <cstdint>
#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const char* name : {"prompts.txt", "prompts.jsonl", "prompts.csv"}) {
    try {
      const auto prompts = armdyno::parse_prompts({reinterpret_cast<const char*>(data), size}, name).requests;
      if (armdyno::split_prompts(prompts).scored.empty()) {
        std::abort();
      }
      for (const auto& request : prompts) {
        armdyno::max_tokens(request); // any body can be read back
        armdyno::last_message(request);
      }
    } catch (const armdyno::Error&) { // NOLINT(bugprone-empty-catch): a refusal is a right answer
    }
  }
  return 0;
}
