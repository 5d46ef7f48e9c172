#pragma once

// BatchNorm over the rows of a dense [rows, channels] matrix, with what surrounds it in the same passes:
//
//     output = after((before(input + input_bias) - mean) × inverse_deviation × weight + bias + residual)
//
// Each direction is a reduction and then a map. SyncBatchNorm puts a collective between the two.
//
// Without `before`, the input's bias only moves the mean, and so cancels. The terms then leave it out, and it
// reaches nothing but the running mean.

#include <cstdint>

#include <wick/kernels/activation/activation.h>
#include <wick/kernels/channels/channels.h>
#include <wick/kernels/pool/pooling.h>
#include <wick/kernels/runtime/dtype.h>
#include <wick/kernels/runtime/fault.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// The terms of the formula above. Those per channel are float32; any but the input and the statistics may be
/// null.
struct BatchNormTerms {
  DType dtype;
  int64_t rows, channels;
  const void* input;
  const float* input_bias;  ///< Null unless there is a `before`.
  Activation before;
  float* mean;
  float* inverse_deviation;
  float* count;  ///< One number, in training: the rows of all ranks.
  const float* weight;
  const float* bias;
  const void* residual;
  Activation after;
  float negative_slope = 0;  ///< For either activation.

  // Only a GPU takes these two, and gpu_options.h says when.
  /// Forward leaves a bit here for each element at which `after` passes the gradient. Backward then needs no
  /// residual, but it must have a `residual_gradient`.
  uint8_t* gates = nullptr;
  Pooling pool;  ///< A max-pool of the formula's result. The output and its gradient are the pool's.
};

/// Some values' count, their mean, and the sum of their squared distances from it. Unlike sums of squares,
/// these lose nothing when the mean is far larger than the deviation.
struct Moments {
  float count, mean, squares;
};

/// What becomes of a batch's moments, besides the terms' statistics.
struct RunningStatistics {
  float* mean;                  ///< Or null.
  float* variance;              ///< Or null.
  int64_t* batches;             ///< Or null.
  const float* cancelled_bias;  ///< The input's bias where the terms leave it out, or null.
  float momentum, eps;
  FaultWord* fault;  ///< Hears of a batch of one value.
};

/// Which of a direction's passes an operation runs.
struct BatchNormPasses {
  bool reduce = true, map = true;
};

/// The reduction takes each channel's moments. With `moments` it leaves them there, for other ranks; without,
/// it goes on as FinalizeStatistics does. The map writes the output.
struct BatchNormForward {
  static constexpr const char* name = "batch_norm";
  BatchNormTerms terms;
  RunningStatistics running;
  Moments* moments;
  void* output;
  BatchNormPasses passes;
  /// Only on a GPU, and for terms that may have gates. If it has statistics, the residual is the input of
  /// this other BatchNorm, which has no activation, and is normalized on the way.
  BatchNormTerms residual_norm{};

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// Writes the terms' statistics: from [ranks, channels] moments, which also update the running statistics, or
/// without ranks from those.
struct FinalizeStatistics {
  static constexpr const char* name = "finalize_statistics";
  BatchNormTerms terms;
  RunningStatistics running;
  const Moments* moments;
  int ranks;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// A channel's sums of the gradient that reaches the affine step: plain, and times the centred input.
struct GradientSums {
  float plain, weighted;

  WICK_HOST_DEVICE GradientSums operator+(GradientSums other) const {
    return {plain + other.plain, weighted + other.weighted};
  }
};

/// The reduction takes those sums, which also give the gradients of the bias and the weight. The map reads
/// them, summed over all ranks, and writes the other gradients.
struct BatchNormGradient {
  static constexpr const char* name = "batch_norm_gradient";
  BatchNormTerms terms;
  bool training;  ///< Whether the statistics were the batch's.
  const void* output_gradient;
  GradientSums* sums;
  ChannelTarget weight_gradient, bias_gradient, input_bias_gradient;
  void* input_gradient;  ///< Or null. It may be the output's gradient.
  /// Or null, as it must be on a GPU if the terms have neither a residual nor gates. With gates, it may be
  /// the output's gradient.
  void* residual_gradient;
  BatchNormPasses passes;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
