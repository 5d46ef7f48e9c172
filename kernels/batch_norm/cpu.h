#pragma once

// BatchNorm's passes on the CPU, for a convolution on either side to run while its pixels are in the cache.
// Each keeps the pointers that it is given.

#include <memory>

#include <wick/kernels/batch_norm/batch_norm.h>
#include <wick/kernels/channels/pixels.h>

namespace wick::kernels {

/// Stores the terms' input, and does the operation's reduction.
std::unique_ptr<PixelSink> measuring_sink(const BatchNormForward& op);

/// The output, once the statistics are final.
std::unique_ptr<PixelSource> normalizing_source(const BatchNormTerms& terms);

/// Takes the input, and leaves the output in its place. The statistics must be final, and the dtype
/// float32.
std::unique_ptr<PixelSink> normalizing_sink(const BatchNormTerms& terms);

/// Whether the gradient at the affine step should take the place of the output's, so that an expensive
/// activation is evaluated only once. The operation's `residual_gradient` then names that memory too.
bool keeps_affine_gradient(const BatchNormTerms& terms);

/// Stores the output's gradient, or the affine step's if that is kept, and leaves its sums in `sums`. The
/// terms have no residual.
std::unique_ptr<PixelSink> summing_sink(const BatchNormTerms& terms, void* output_gradient,
                                        GradientSums* sums);

/// Ends a reduction that summing_sink() began: writes the parameters' gradients.
void finish_reduction(const BatchNormGradient& op);

/// The input's gradient, once the reduction has run. The sum that an input's bias may need is left to the
/// reader.
std::unique_ptr<PixelSource> input_gradient_source(const BatchNormGradient& op);

}  // namespace wick::kernels
