#include "multiply_rate.hpp"

#include <cstring>

#ifdef __aarch64__
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

namespace armdyno::runner {
namespace {

#if defined(__aarch64__)
using Vector = int32x4_t;
#define VECTOR_REGISTER "+w"
#elif defined(__AVX512VNNI__)
using Vector = __m512i;
#define VECTOR_REGISTER "+v"
#elif defined(__AVX2__)
using Vector = __m256i;
#define VECTOR_REGISTER "+x"
#else
using Vector = __m128i;
#define VECTOR_REGISTER "+x"
#endif

// Adds products to `sums`, and says how many.
int multiply_add(Vector& sums, Vector factors) {
#if defined(__ARM_FEATURE_MATMUL_INT8)
  sums = vmmlaq_s32(sums, vreinterpretq_s8_s32(factors), vreinterpretq_s8_s32(factors));
  return 32;
#elif defined(__ARM_FEATURE_DOTPROD)
  sums = vdotq_s32(sums, vreinterpretq_s8_s32(factors), vreinterpretq_s8_s32(factors));
  return 16;
#elif defined(__aarch64__)
  const int8x16_t bytes = vreinterpretq_s8_s32(factors);
  sums = vreinterpretq_s32_s16(vmlal_high_s8(vreinterpretq_s16_s32(sums), bytes, bytes));
  return 8;
#elif defined(__AVX512VNNI__)
  sums = _mm512_dpbusd_epi32(sums, factors, factors);
  return 64;
#elif defined(__AVX2__)
  sums = _mm256_maddubs_epi16(sums, factors);
  return 32;
#else
  sums = _mm_madd_epi16(sums, factors);
  return 8;
#endif
}

} // namespace

uint64_t multiply_in_registers(uint64_t rounds) {
  // Enough independent sums to hide the latency on every port.
#ifdef __aarch64__
  constexpr int chains = 24;
#else
  constexpr int chains = 12;
#endif
  Vector sums[chains] = {};
  Vector factors{};
  asm volatile("" : VECTOR_REGISTER(factors));
  uint64_t done = 0;
  for (uint64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Vector& sum : sums) {
      done += multiply_add(sum, factors);
      asm volatile("" : VECTOR_REGISTER(sum));
    }
  }
  return done;
}

void read_memory(const void* bytes, size_t count) {
  // Several streams at once keep more requests in flight than one does.
  constexpr size_t streams = 4;
  const size_t stream_bytes = count / streams;
  for (size_t offset = 0; offset < stream_bytes; offset += sizeof(Vector)) {
#pragma GCC unroll 4
    for (size_t stream = 0; stream < streams; ++stream) {
      Vector loaded;
      std::memcpy(&loaded, static_cast<const char*>(bytes) + stream * stream_bytes + offset, sizeof loaded);
      asm volatile("" : VECTOR_REGISTER(loaded));
    }
  }
}

} // namespace armdyno::runner
