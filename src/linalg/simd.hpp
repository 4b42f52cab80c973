#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

// Compiles a function once for each vector width, and picks one when the program loads.
#if defined(__x86_64__) && defined(__ELF__)
#define ARMDYNO_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define ARMDYNO_VECTORIZED
#endif

namespace armdyno {

// Adding this and taking it away again rounds a float below 2^22 to the nearest integer, in any instruction set.
constexpr float k_rounder = 0x1.8p23F;

[[gnu::always_inline]] inline float nearest_integer(float value) {
  return (value + k_rounder) - k_rounder;
}

// std::exp to five digits, in a form that compilers vectorize. Saturates beyond +-60.
[[gnu::always_inline]] inline float fast_exp(float value) {
  const float exponent = std::min(std::max(value, -60.F), 60.F) * 1.44269504F;
  const float whole = nearest_integer(exponent);
  const float rest = (exponent - whole) * 0.69314718F;
  const float series = 1 + rest * (1 + rest * (0.5F + rest * (1.F / 6 + rest * (1.F / 24 + rest * (1.F / 120)))));
  return series * std::bit_cast<float>((static_cast<int32_t>(whole) + 127) << 23);
}

// Small enough sums stay in registers. GCC's own vector types would not, once wider than the CPU's.
template <size_t Count>
[[gnu::always_inline]] inline void add_multiple(std::array<float, Count>& sums, const float* values, float factor) {
  for (size_t index = 0; index < Count; ++index) {
    sums[index] += values[index] * factor;
  }
}

[[gnu::always_inline]] inline float dot(const float* left, const float* right, int64_t count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t index = 0; index < count; ++index) {
    sum += left[index] * right[index];
  }
  return sum;
}

} // namespace armdyno
