#pragma once

#include <cstdint>

#include <wick/kernels/runtime/dtype.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// The softmax of each row of a dense matrix, or its logarithm.
struct Softmax {
  static constexpr const char* name = "softmax";
  DType dtype;
  int64_t rows;
  int columns;
  bool logarithm;
  const void* input;
  void* output;
  /// Between a row's elements. Only a GPU takes more than 1, for dense [rows / stride, columns, stride].
  int64_t stride = 1;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

struct SoftmaxGradient {
  static constexpr const char* name = "softmax_gradient";
  Softmax forward;  ///< Only its output is read.
  const void* output_gradient;
  void* input_gradient;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
