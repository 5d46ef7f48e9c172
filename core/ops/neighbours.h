#pragma once

// On the CPU, BatchNorm and the epilogue do their work inside the passes of the convolutions beside them,
// while the pixels are in the cache. On a GPU, BatchNorm does the work of a pool after it, or of the
// BatchNorm that makes its residual. Sequential tells them of those neighbours.

#include <functional>

#include <wick/core/ops/functional.h>
#include <wick/kernels/batch_norm/batch_norm.h>
#include <wick/kernels/channels/pixels.h>

namespace wick::nn {

/// A BatchNorm whose statistics are settled, but which hasn't been applied. It keeps its tensors alive.
using UnappliedNorm = std::function<kernels::BatchNormTerms()>;

struct Neighbours {
  /// If set, the layer's input is a convolution's output that has yet to be computed. The layer must call
  /// this once, with the sink that is to take it. That convolution also accepts an unstored gradient.
  std::function<void(kernels::PixelSink&)> convolve;
  /// Whether a convolution is all that will read the layer's output, which may then be unstored.
  bool convolution_follows = false;
  /// A max-pool that follows. A BatchNorm that does its work resets this.
  std::optional<Epilogue::MaxPool> max_pool;
  /// If set, a BatchNorm's output is only another one's residual. It may then return its input's values under
  /// its own node, and leave the rest of its work here.
  UnappliedNorm* leaves_norm = nullptr;
  /// What the residual's BatchNorm has left, if anything.
  UnappliedNorm residual_norm;
};

/// conv2d() without its bias, for the next layer to finish. That layer must add the `bias` that is left. On
/// the CPU it is then detached, since the convolution's backward sums its gradient.
Tensor start_conv2d(const Tensor& input, const Tensor& weight, Tensor& bias, const ConvOptions& options,
                    Neighbours& next);

/// Computes a layer's input into its own memory, if that is still to be done.
void store_input(const Tensor& input, const Neighbours& neighbours);

Tensor epilogue(Tensor input, const Epilogue& steps, const Neighbours& neighbours);
Tensor batch_norm(const Tensor& input, const BatchNormArguments& arguments, Neighbours& neighbours);

}  // namespace wick::nn
