#pragma once

#include "protocol/names.hpp"
#include "results/quality.hpp"

#include <optional>

namespace armdyno {

// Peak memory varies this much between runs.
constexpr double k_memory_noise = 1.01;

enum class Limit {
  kl,         // on prose, chat or the user's requests
  other_text, // code, other languages or the stop token
  tool_calls, // the share of the original's that are surely lost
  memory
};
constexpr std::array<std::string_view, 4> names_of(Limit) {
  return {"kl", "other_text", "tool_calls", "memory"};
}

// A limit that was exceeded. `value` includes the allowance for noise, so it is above `allowed`.
struct Miss {
  Limit limit = Limit::kl;
  std::string text; // the key of Quality::kl_by_text, for a limit on KL
  double value = 0;
  double allowed = 0;

  double excess() const { return value / allowed; }
};
ARMDYNO_DECLARE_JSON(Miss);

// What is known of a file, or of a file with its settings on a device. What is absent misses nothing.
struct Evidence {
  std::optional<Quality> quality;
  std::optional<double> kl; // through other kernels than `quality` was; the difference counts on all budgeted text
  std::optional<Agreement> agreement;
  std::optional<uint64_t> peak_memory_bytes;
};

// The one rule for what is good enough, for our files and stock ones alike.
struct Budget {
  double max_kl = 0.05;
  // Stock Q4_K_M's. Text outside the budget may be as bad as it would be there, were its KL on prose `max_kl`.
  std::optional<Quality> yardstick;
  uint64_t max_memory_bytes = UINT64_MAX;

  // The worst first; empty if it qualifies.
  std::vector<Miss> check(const Evidence& evidence) const;
  // How much of its tightest limit it uses; it qualifies up to 1.
  double used(const Evidence& evidence) const;
};

} // namespace armdyno
