#pragma once

#include "linalg/matrix.hpp"

// Work is cut into tiles by size alone, so results do not depend on the number of threads.

namespace armdyno {

enum class Into { replace, add };

// On the calling thread. `out` may not be transposed.
void multiply(Slice<const float> left, Slice<const float> right, Slice<float> out, Into into = Into::replace,
              float factor = 1);
void multiply(Slice<const Brief> left, Slice<const Brief> right, Slice<float> out);

// On every thread.
Matrix product(Slice<const float> left, Slice<const float> right);
Matrix product(Slice<const Brief> left, Slice<const Brief> right);
// transposed(samples) * samples
Matrix gram(Slice<const Brief> samples);

} // namespace armdyno
