#include "model/convert/floats.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace armdyno {
namespace {

// All ones in infinity and NaN.
constexpr uint16_t k_f16_exponent = 0x7C00;
constexpr uint16_t k_bf16_exponent = 0x7F80;

void widen(const void* source, ggml_type from, float* target, size_t count) {
  if (from == GGML_TYPE_F32) {
    std::memcpy(target, source, count * sizeof(float));
  } else {
    ggml_get_type_traits(from)->to_float(source, target, static_cast<int64_t>(count));
  }
}

void narrow_portably(const char* source, ggml_type from, uint16_t* target, ggml_type to, size_t count) {
  std::array<float, 1024> wide;
  for (size_t start = 0; start < count; start += wide.size()) {
    const size_t length = std::min(wide.size(), count - start);
    widen(source + start * ggml_type_size(from), from, wide.data(), length);
    ggml_get_type_traits(to)->from_float_ref(wide.data(), target + start, static_cast<int64_t>(length));
  }
}

// Each of these narrows as many leading values to F16 as suits the CPU, and returns how many.
#if defined(__x86_64__)
__attribute__((target("avx2,f16c"))) size_t narrow_with_f16c(const char* source, ggml_type from, ggml_fp16_t* target,
                                                             size_t count) {
  constexpr size_t lanes = 8;
  size_t done = 0;
  for (; done + lanes <= count; done += lanes) {
    __m256 wide;
    if (from == GGML_TYPE_BF16) {
      const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + done * sizeof(ggml_bf16_t)));
      wide = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
    } else {
      wide = _mm256_loadu_ps(reinterpret_cast<const float*>(source) + done);
    }
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target + done), _mm256_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
  }
  return done;
}

size_t narrow_with_vectors(const char* source, ggml_type from, ggml_fp16_t* target, size_t count) {
  const bool supported = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c");
  return supported ? narrow_with_f16c(source, from, target, count) : 0;
}
#else
size_t narrow_with_vectors(const char* /*source*/, ggml_type /*from*/, ggml_fp16_t* /*target*/, size_t /*count*/) {
  return 0;
}
#endif

// Without an early exit, so that the compiler vectorizes it.
bool all_finite(std::span<const uint16_t> values, uint16_t exponent) {
  int16_t largest_exponent = 0;
  for (const uint16_t value : values) {
    largest_exponent = std::max(largest_exponent, static_cast<int16_t>(value & exponent));
  }
  return largest_exponent != exponent;
}

} // namespace

bool convert_floats(const void* source, ggml_type from, void* target, ggml_type to, size_t count) {
  if (to == GGML_TYPE_F32) {
    const std::span wide(static_cast<float*>(target), count);
    widen(source, from, wide.data(), count);
    return std::ranges::all_of(wide, [](float value) { return std::isfinite(value); });
  }
  const auto* bytes = static_cast<const char*>(source);
  auto* halves = static_cast<uint16_t*>(target);
  if (from == to) {
    std::memcpy(halves, bytes, count * sizeof *halves);
  } else {
    const size_t done = to == GGML_TYPE_F16 ? narrow_with_vectors(bytes, from, halves, count) : 0;
    narrow_portably(bytes + done * ggml_type_size(from), from, halves + done, to, count - done);
  }
  return all_finite({halves, count}, to == GGML_TYPE_F16 ? k_f16_exponent : k_bf16_exponent);
}

} // namespace armdyno
