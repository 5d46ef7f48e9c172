#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace wick::kernels {

struct Diagonalized {
  std::vector<double> values;   ///< In no order.
  std::vector<double> vectors;  ///< One to a row.
};

/// The eigensystem of a finite symmetric [n, n] matrix, which it overwrites. It runs on the calling thread.
Diagonalized diagonalize(std::span<double> matrix, int64_t n);

}  // namespace wick::kernels
