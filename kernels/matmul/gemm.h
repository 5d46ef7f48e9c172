#pragma once

#include <cstdint>

namespace wick::kernels {

/// Floats at `data[row * row_stride + column * column_stride]`.
struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  const float* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// result[rows, columns] = left[rows, depth] × right[depth, columns] on the CPU, for a depth above 0.
struct Gemm {
  int64_t rows, columns, depth;
  Matrix left, right;
  float* result;
  int64_t result_stride;    ///< From row to row.
  bool accumulate = false;  ///< Add to the result. Otherwise it is never read.
};

/// Computes the product on all threads.
void gemm(const Gemm& product);

}  // namespace wick::kernels
