#pragma once

#include <cstdint>

#include <wick/kernels/runtime/dtype.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// A factor of a product: a dense row-major matrix, or the transpose of one.
struct Factor {
  const void* data;
  bool transposed = false;
  int64_t batch_stride = 0;  ///< Elements from one matrix of a batch to the next. With 0, one serves all.
};

/// result[rows, columns] = left[rows, depth] × right[depth, columns], summed in fp32. The result is dense
/// and row-major; a depth of 0 gives zeros, or the bias.
struct Matmul {
  static constexpr const char* name = "matmul";
  DType dtype;         ///< Of both factors.
  DType result_dtype;  ///< The same, or float32.
  int64_t rows, columns, depth;
  Factor left, right;
  void* result;
  bool accumulate = false;  ///< Add to the result. Otherwise it is never read.
  int64_t batch = 1;        ///< How many such products there are. Their results follow one another.
  /// An element of `result_dtype` for each column, which is added before the result is rounded. It needs a
  /// batch of 1, and no `accumulate`.
  const void* bias = nullptr;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

struct Copy;

/// The copy that fills each row of a product's result with its bias.
Copy copy_of_bias(const Matmul& product);

}  // namespace wick::kernels
