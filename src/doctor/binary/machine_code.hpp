#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace armdyno::doctor {

// CPU features, named as in DeviceFacts.
using Features = std::set<std::string>;

// `arch` is "arm64" or "x86_64". `code` is one function of at least four integer or pointer arguments.

// Unoptimized code keeps every variable in memory: it starts by storing its arguments, and then spends most of
// its instructions on loads and stores. Optimized code of any level may do a little of either, never both.
bool is_unoptimized(std::string_view arch, std::string_view code);

// What a CPU needs to run it: dotprod, fp16, i8mm, sve and sme; avx2 and avx512.
Features features_used(std::string_view arch, std::string_view code);

// The matrix kernels (dotprod, i8mm, sme) anywhere in arm64 code that may have data mixed in.
Features matrix_kernels_in(std::string_view code);

// The same, for multiplications in fp16.
bool multiplies_in_fp16(std::string_view code);

// Whether arm64 code, loaded at `start`, computes this address: by ADR, or by ADRP and a later ADD.
bool refers_to(std::string_view code, uint64_t start, uint64_t address);

// As in "dotprod, fp16".
std::string list_features(const Features& features);

} // namespace armdyno::doctor
