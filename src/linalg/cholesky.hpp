#pragma once

#include "linalg/matrix.hpp"

namespace armdyno {

// What is added to the diagonal of a matrix of second moments, which few samples make look more telling than it is.
struct Damping {
  float own = 0;     // this share of each entry
  float typical = 0; // and this share of the median entry
};

// The lower triangular L for which L * transposed(L) is the damped `moments`, which are symmetric. With any
// damping it succeeds on singular input too, and on all zeros.
Matrix damped_cholesky(Matrix moments, Damping damping);

// Of a small lower triangular matrix.
Matrix triangular_inverse(Slice<const float> lower);

// Multiplies `rows` from the right by the inverse of lower * transposed(lower).
void divide_by_factored(Slice<float> rows, const Matrix& lower);

} // namespace armdyno
