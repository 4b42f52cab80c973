#pragma once

#include "results/estimates.hpp"
#include "util/interrupt.hpp"

#include <string>

namespace armdyno {

// Peak memory varies this much between runs, so a file fits only with that to spare.
constexpr double k_memory_noise = 1.01;

// What one device's search is after, and within which limits.
struct Aim {
  std::string goal = "turn";      // or decode, prefill, memory
  std::string runtime = "server"; // or c, llama.android, llama.rn
  double max_kl = 0.05;
  uint64_t max_memory_bytes = UINT64_MAX;
  int ctx = 2048;
  Seconds budget{900};
  bool quick = false;

  // The speed that decides, or that breaks ties when the goal is memory.
  Part part() const {
    if (goal == "decode") {
      return Part::decode;
    }
    return goal == "prefill" ? Part::prefill : Part::turn;
  }

  // llama.rn takes one thread count, ignores core masks and is built without KleidiAI. The others take everything.
  bool runtime_is_limited() const { return runtime == "llama.rn"; }
};

} // namespace armdyno
