#include "doctor/binary/machine_code.hpp"

#include "util/text.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace armdyno::doctor {
namespace {

// A class of A64 instructions, from the encoding index of the Arm Architecture Reference Manual.
struct Encoding {
  uint32_t mask;
  uint32_t value;
  std::string_view feature;

  bool matches(uint32_t word) const { return (word & mask) == value; }
};

constexpr Encoding k_load_or_store{0x0A000000, 0x08000000};
constexpr Encoding k_store_register{0xBEC00000, 0xB8000000}; // STR and STUR of a W or X register
constexpr Encoding k_address{0x9F000000, 0x10000000};        // ADR
constexpr Encoding k_page_address{0x9F000000, 0x90000000};   // ADRP
constexpr Encoding k_add_constant{0xFFC00000, 0x91000000};
constexpr Encoding k_dot_by_vector{0x9FE0FC00, 0x0E809400, "dotprod"};
constexpr Encoding k_dot_by_element{0x9FC0F400, 0x0F80E000, "dotprod"};
constexpr Encoding k_matrix_multiply{0xDFE0F400, 0x4E80A400, "i8mm"};
constexpr Encoding k_multiply_add_fp16{0xFFE0FC00, 0x4E400C00};
constexpr Encoding k_start_streaming{0xFFFFF9FF, 0xD503417F, "sme"};
constexpr std::array k_feature_encodings{
    k_dot_by_vector,
    k_dot_by_element,
    k_matrix_multiply,
    k_start_streaming,
    Encoding{0xFF20FC00, 0x45009800, "i8mm"}, // its SVE form
    Encoding{0x9F60C400, 0x0E400400, "fp16"}, // vector arithmetic, not the conversions that every CPU has
    Encoding{0x1E000000, 0x04000000, "sve"},
};

constexpr size_t k_prologue_bytes = 192;
constexpr size_t k_page_register_life_bytes = 1024;
// With gcc and clang, ggml's kernels at -O0 reach at least 0.47 and 0.036. Optimized for Arm, at most 0.32.
constexpr double k_arm_memory_share = 0.4;
constexpr double k_x86_frame_moves_per_byte = 0.025;

uint32_t word_at(std::string_view code, size_t offset) {
  uint32_t word = 0;
  std::memcpy(&word, code.data() + offset, sizeof word);
  return word;
}

// The signed 21 bits of an ADR or ADRP.
int64_t distance_in(uint32_t word) {
  return static_cast<int32_t>((word >> 5U << 2U | (word >> 29U & 3U)) << 11U) >> 11;
}

bool has_run_of(const Encoding& encoding, int length, std::string_view code) {
  int run = 0;
  for (size_t offset = 0; offset + 4 <= code.size() && run < length; offset += 4) {
    run = encoding.matches(word_at(code, offset)) ? run + 1 : 0;
  }
  return run == length;
}

bool is_unoptimized_arm(std::string_view code) {
  uint32_t stored_registers = 0;
  double memory_bytes = 0;
  for (size_t offset = 0; offset + 4 <= code.size(); offset += 4) {
    const uint32_t word = word_at(code, offset);
    memory_bytes += k_load_or_store.matches(word) ? 4 : 0;
    if (offset < k_prologue_bytes && k_store_register.matches(word)) {
      stored_registers |= 1U << (word & 31U);
    }
  }
  constexpr uint32_t x0_to_x3 = 0xF;
  return (stored_registers & x0_to_x3) == x0_to_x3 && memory_bytes >= k_arm_memory_share * code.size();
}

// x86 instructions vary in length, so these functions look for byte sequences rather than decode.
bool is_unoptimized_x86(std::string_view code) {
  constexpr std::string_view move_opcodes = "\x89\x8b\x10\x11\x28\x29\x6f\x7f";
  constexpr std::string_view frame_set_up = "\x55\x48\x89\xe5"; // push rbp; mov rbp, rsp
  uint32_t stored_registers = 0;
  double frame_moves = 0;
  for (size_t offset = 1; offset + 3 <= code.size(); ++offset) {
    const auto modrm = static_cast<uint8_t>(code[offset + 1]);
    const bool displaced = modrm >> 6U == 1 || modrm >> 6U == 2;
    const bool in_frame = (modrm & 7U) == 5 || ((modrm & 7U) == 4 && code[offset + 2] == 0x24); // rbp or rsp
    if (displaced && in_frame && move_opcodes.contains(code[offset])) {
      ++frame_moves;
      if (offset < k_prologue_bytes && code[offset] == '\x89' && code[offset - 1] != 0x4C) {
        stored_registers |= 1U << (modrm >> 3U & 7U);
      }
    }
  }
  constexpr uint32_t rdi_rsi_rdx_rcx = 0xC6;
  return code.substr(0, 32).contains(frame_set_up) && (stored_registers & rdi_rsi_rdx_rcx) == rdi_rsi_rdx_rcx &&
         frame_moves >= k_x86_frame_moves_per_byte * code.size();
}

Features features_used_x86(std::string_view code) {
  Features features;
  for (size_t offset = 0; offset + 5 <= code.size(); ++offset) {
    const uint32_t word = word_at(code, offset);
    if ((word & 0xFF871FFF) == 0x040502C4 || (word & 0xFF871FFF) == 0x080502C4) { // VPMADDUBSW, VPSIGNB on ymm
      features.insert("avx2");
    } else if ((word & 0x60870FFF) == 0x40050262 && (code[offset + 4] & 0xCF) == 0x88) { // VFMADD...PS on zmm
      features.insert("avx512");
    }
  }
  return features;
}

} // namespace

bool is_unoptimized(std::string_view arch, std::string_view code) {
  return arch == "arm64" ? is_unoptimized_arm(code) : is_unoptimized_x86(code);
}

Features features_used(std::string_view arch, std::string_view code) {
  if (arch != "arm64") {
    return features_used_x86(code);
  }
  Features features;
  for (size_t offset = 0; offset + 4 <= code.size(); offset += 4) {
    for (const auto& encoding : k_feature_encodings) {
      if (encoding.matches(word_at(code, offset))) {
        features.emplace(encoding.feature);
      }
    }
  }
  // Every CPU with SVE has fp16, and ggml's F16 kernel then uses SVE in its place.
  if (features.contains("sve")) {
    features.emplace("fp16");
  }
  return features;
}

Features matrix_kernels_in(std::string_view code) {
  Features features;
  // Data can resemble one multiplication, but hardly three in a row.
  for (const auto& encoding : {k_dot_by_vector, k_dot_by_element, k_matrix_multiply, k_start_streaming}) {
    if (has_run_of(encoding, encoding.feature == "sme" ? 1 : 3, code)) {
      features.emplace(encoding.feature);
    }
  }
  return features;
}

bool multiplies_in_fp16(std::string_view code) {
  return has_run_of(k_multiply_add_fp16, 1, code);
}

bool refers_to(std::string_view code, uint64_t start, uint64_t address) {
  std::array<size_t, 32> holds_page_until{};
  for (size_t offset = 0; offset + 4 <= code.size(); offset += 4) {
    const uint32_t word = word_at(code, offset);
    const uint64_t here = start + offset;
    if (k_page_address.matches(word) && (here >> 12U) + distance_in(word) == address >> 12U) {
      holds_page_until.at(word & 31U) = offset + k_page_register_life_bytes;
    }
    const bool adds_the_rest = k_add_constant.matches(word) && (word >> 10U & 0xFFFU) == (address & 0xFFFU) &&
                               offset < holds_page_until.at(word >> 5U & 31U);
    if (adds_the_rest || (k_address.matches(word) && here + distance_in(word) == address)) {
      return true;
    }
  }
  return false;
}

std::string list_features(const Features& features) {
  return features.empty() ? "baseline instructions only" : join({features.begin(), features.end()}, ", ");
}

} // namespace armdyno::doctor
