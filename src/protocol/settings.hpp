#pragma once

#include "util/json_fwd.hpp"

#include <string>
#include <vector>

namespace armdyno {

// How llama.cpp is told to run a file.
struct Settings {
  int threads = 1;
  int batch_threads = 1;
  std::vector<int> cpus;       // for decode; empty leaves placement to the kernel
  std::vector<int> batch_cpus; // for prefill
  bool flash_attention = true;
  std::string kv_type = "f16"; // of K and V alike; other types need flash attention
  int ubatch = 512;
  bool repack = true;
  bool mmap = true;
  int ctx = 2048;

  auto operator<=>(const Settings&) const = default;
};
ARMDYNO_DECLARE_JSON(Settings);

// llama-server's arguments for these settings, without the model.
std::vector<std::string> llama_args(const Settings& settings);

// As in "0xC0".
std::string cpu_mask(const std::vector<int>& cpus);

// One chat turn.
struct Workload {
  int prompt_tokens = 256;
  int generate_tokens = 128;

  auto operator<=>(const Workload&) const = default;
};
ARMDYNO_DECLARE_JSON(Workload);

} // namespace armdyno
