#pragma once

#include <functional>

#include <wick/kernels/conv/conv.h>
#include <wick/kernels/cudnn/cuda_engines.h>

namespace wick::kernels::cudnn {

enum class Direction : uint8_t { forward, input_gradient, weight_gradient };

/// All that a plan is made for.
struct Problem {
  ConvShape shape;
  Direction direction;
  bool accumulate = false;     ///< Add to the result.
  int alignment = 16;          ///< In bytes, of all three operands.
  bool deterministic = false;  ///< Only repeatable engines, and no TF32.
};

/// Addresses of the input, the weight and the output, or of their gradients. The direction says which is
/// written.
struct Operands {
  const void *x, *w, *y;

  Addresses addresses() const { return {x, w, y}; }
};

/// Offers plans for the thread's GPU, in the order of cuDNN's heuristics, until `take` returns true. Throws
/// if there is none to offer.
void offer_plans(const Problem& problem, const std::function<bool(const Plan&)>& take);

/// Queues a convolution that isn't empty, with the plan kept for its kind under the thread's MathSettings.
///
/// A thread keeps 1,024 plans, and drops the least recently used. A plan's workspace may take a sixteenth of
/// the GPU's memory. An engine that fails at its first run is passed over, and one that would sum in 16 bits
/// is never used. With `benchmark`, up to ten engines are timed at a kind's first use, unless that is during
/// a capture.
void convolve(const ConvShape& shape, Direction direction, const Operands& operands, bool accumulate = false);

}  // namespace wick::kernels::cudnn
