#pragma once

#include <cstddef>
#include <cstdint>

// Compiled for each instruction set, with its widest vectors.
namespace armdyno::runner {

// Runs this build's fastest 8-bit multiply-add on registers alone, and returns how many it did.
uint64_t multiply_in_registers(uint64_t rounds);

// Reads the bytes once. `count` is a multiple of 4096.
void read_memory(const void* bytes, size_t count);

} // namespace armdyno::runner
