#include "protocol/settings.hpp"

#include "util/json.hpp"

#include <algorithm>

namespace armdyno {

ARMDYNO_DEFINE_JSON(Settings, threads, batch_threads, cpus, batch_cpus, flash_attention, kv_type, ubatch, repack, mmap,
                    ctx)
ARMDYNO_DEFINE_JSON(Workload, prompt_tokens, generate_tokens)

std::string cpu_mask(const std::vector<int>& cpus) {
  std::vector<unsigned> digits(cpus.empty() ? 1 : std::ranges::max(cpus) / 4 + 1);
  for (const int cpu : cpus) {
    digits[cpu / 4] |= 1U << (cpu % 4);
  }
  std::string mask = "0x";
  std::for_each(digits.rbegin(), digits.rend(), [&](unsigned digit) { mask += "0123456789ABCDEF"[digit]; });
  return mask;
}

std::vector<std::string> llama_args(const Settings& settings) {
  std::vector<std::string> args;
  const auto add = [&](std::initializer_list<std::string> words) { args.insert(args.end(), words); };
  add({"-t", std::to_string(settings.threads), "-tb", std::to_string(settings.batch_threads)});
  if (!settings.cpus.empty()) {
    add({"-C", cpu_mask(settings.cpus)});
  }
  if (!settings.batch_cpus.empty()) {
    add({"-Cb", cpu_mask(settings.batch_cpus)});
  }
  add({"-fa", settings.flash_attention ? "on" : "off"});
  if (settings.kv_type != Settings().kv_type) {
    add({"-ctk", settings.kv_type, "-ctv", settings.kv_type});
  }
  if (settings.ubatch != Settings().ubatch) {
    add({"-ub", std::to_string(settings.ubatch)});
  }
  if (!settings.repack) {
    add({"--no-repack"});
  }
  if (!settings.mmap) {
    add({"--load-mode", "none"});
  }
  // The server's own defaults, several slots and an 8 GB prompt cache, would break the memory budget.
  add({"-c", std::to_string(settings.ctx), "-np", "1", "--cache-ram", "0"});
  return args;
}

} // namespace armdyno
