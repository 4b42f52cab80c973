#pragma once

#include <ggml.h>

namespace armdyno {

// Converts `count` values of F32, F16 or BF16 to any of those, rounding to nearest even.
// Returns whether every result is finite.
bool convert_floats(const void* source, ggml_type from, void* target, ggml_type to, size_t count);

} // namespace armdyno
