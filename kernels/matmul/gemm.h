#pragma once

// Products of float matrices on the CPU, for matmul and for the convolutions that reduce to them.

#include <algorithm>
#include <cstdint>

#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {

/// Floats at `data[row * row_stride + column * column_stride]`. One of the strides is 1.
struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  /// The part that starts at an element.
  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// result[rows, columns] = left[rows, depth] × right[depth, columns], for a depth above 0.
struct Gemm {
  int64_t rows, columns, depth;
  Matrix left, right;
  float* result;
  int64_t result_stride;    ///< From row to row.
  bool accumulate = false;  ///< Add to the result. Otherwise it is never read.
};

/// Computes any product, on all threads.
void gemm(const Gemm& product);

/// Computes any product on the calling thread, given gemm_scratch() floats.
void gemm(const Gemm& product, float* scratch);
int64_t gemm_scratch(int64_t columns, int64_t depth);

/// Computes a product that is in the calling thread's cache, straight from its factors. The right one's rows
/// must be contiguous, and a multiple of kMostLanes long.
void multiply_cached(const Gemm& product);

/// The same for a right factor that is a series of dense [depth, kPanel] panels. Only that need be cached.
void multiply_packed(const Gemm& product);
constexpr int64_t kPanel = 64;

/// Copies a matrix into contiguous rows, on the calling thread.
void copy_matrix(int64_t rows, int64_t columns, Matrix from, float* to, int64_t to_stride);

/// An array of floats for each share of a parallel loop, on cache lines of its own.
class ShareArrays {
 public:
  ShareArrays(int shares, int64_t size);

  float* operator[](int share) const { return buffer_.data<float>() + share * stride_; }
  void zero(int share) const { std::fill_n((*this)[share], size_, 0.0F); }

  /// Adds the arrays up in order, on all threads. The first may be the total.
  void sum_into(float* total, bool accumulate) const;
  /// The same, where each array is the transpose of a total of so many rows. Spoils the arrays.
  void sum_transposed_into(float* total, int64_t rows, bool accumulate) const;

 private:
  int shares_;
  int64_t size_, stride_;
  Buffer buffer_;
};

}  // namespace wick::kernels
