#pragma once

#include <wick/core/graph/record.h>
#include <wick/core/ops/options.h>
#include <wick/kernels/conv/conv.h>

namespace wick::ops {

/// A convolution ties three tensors together, and is linear in each. From two of them this makes the third,
/// or that one's gradient, so the derivative of each direction is the other two.
struct Convolution {
  enum Role : uint8_t { kImages, kFilters, kOutput };

  const char* name;
  Role makes;  ///< The inputs are the other two, with the filters second. A third is a bias for backward to
               ///< sum.
  nn::ConvOptions options;
  DType dtype;
  Shape shape;  ///< Of the result, unless that is the output.

  kernels::ConvShape sizes;
  Tensor first, second;  ///< The inputs as compute() has converted them.

  void list(Attributes& attributes);
  Tensor describe(const Tensors& inputs) const;
  bool may_wait(const Record& /*record*/) const { return makes == kOutput; }
  void compute(const Record& record);
  autograd::Backward derivative(const Record& record) const;
};

/// Whether a record is a convolution that passes pixels between sources and sinks, as the CPU's do.
bool streams_pixels(const Record& record);

}  // namespace wick::ops
