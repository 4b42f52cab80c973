#pragma once

#include "doctor/binary/elf.hpp"

namespace armdyno::doctor {

// One of ggml's dot products, where inference spends its time.
struct KernelCode {
  bool quantized = false; // those are written in C and the others in C++, so their flags can differ
  bool takes_f16 = false; // on both sides, which makes it the one kernel that can use fp16 arithmetic
  std::string_view code;
};

// By symbol, under any prefix; else through ggml's table of kernels, which no stripping or hiding removes.
// Empty if the file holds no CPU kernels of ggml.
std::vector<KernelCode> find_kernels(const Elf& elf);

} // namespace armdyno::doctor
