#pragma once

#include <wick/core/tensor.h>

namespace wick::linalg {

struct Eigensystem {
  Tensor eigenvalues;   ///< In ascending order.
  Tensor eigenvectors;  ///< The columns of each matrix. Each one's largest element is positive.
};

/// Decomposes symmetric matrices of up to 1,024 rows, of which it reads the lower triangle or the upper. It
/// works on the host, in float64, so it can't be captured.
Eigensystem eigh(const Tensor& matrices, bool upper = false);

}  // namespace wick::linalg
