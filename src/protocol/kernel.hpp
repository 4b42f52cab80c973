#pragma once

#include "protocol/settings.hpp"

#include <ggml.h>

#include <compare>
#include <future>
#include <map>

namespace armdyno {

// One matrix product that a recipe could contain.
struct Kernel {
  ggml_type type = GGML_TYPE_Q4_0;
  int64_t columns = 0;
  int64_t rows = 0;

  auto operator<=>(const Kernel&) const = default;
};

// Microseconds that it adds to each token on a device.
struct KernelTime {
  double decode_us = 0;
  double prefill_us = 0;
};

using KernelTimes = std::map<Kernel, KernelTime>;
// For each build of each device, which may still be measuring.
using PendingKernelTimes = std::shared_future<std::vector<std::vector<KernelTimes>>>;

constexpr ggml_type ggml_type_of(KvType type) {
  return std::array{GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0}.at(static_cast<size_t>(type));
}

} // namespace armdyno
