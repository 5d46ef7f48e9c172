#pragma once

// BatchNorm over the rows of a dense [rows, channels] matrix, with what surrounds it in the same passes:
//
//     output = after((before(input + input_bias) - mean) × inverse_deviation × weight + bias + residual)
//
// Each direction is a reduction and then a map. SyncBatchNorm puts a collective between the two.

#include <cstdint>

#include <wick/kernels/activation/activation.h>
#include <wick/kernels/channels/channels.h>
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
  const float* input_bias;
  Activation before;
  float* mean;
  float* inverse_deviation;
  float* count;  ///< One number: the rows of all ranks, or 0 if the statistics are the running ones.
  const float* weight;
  const float* bias;
  const void* residual;
  Activation after;
};

/// Some values' count, their mean, and the sum of their squared distances from it. Unlike sums of squares,
/// these lose nothing when the mean is far larger than the deviation.
struct Moments {
  float count, mean, squares;
};

/// What becomes of a batch's moments, besides the terms' statistics.
struct RunningStatistics {
  float* mean;       ///< Or null.
  float* variance;   ///< Or null.
  int64_t* batches;  ///< Or null.
  float momentum, eps;
  FaultWord* fault;  ///< Hears of a batch of one value.
};

/// Takes each channel's moments. With `moments` it leaves them there, for other ranks; without, it goes on as
/// BatchNormSettle does.
struct BatchNormMeasure {
  static constexpr const char* name = "batch_norm_measure";
  BatchNormTerms terms;
  RunningStatistics running;
  Moments* moments;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// Writes the terms' statistics: from [ranks, channels] moments, which also update the running statistics, or
/// without ranks from those.
struct BatchNormSettle {
  static constexpr const char* name = "batch_norm_settle";
  BatchNormTerms terms;
  RunningStatistics running;
  const Moments* moments;
  int ranks;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

struct BatchNormApply {
  static constexpr const char* name = "batch_norm_apply";
  BatchNormTerms terms;
  void* output;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// A channel's sums of the gradient that reaches the affine step: plain, and times the normalized input.
struct GradientSums {
  float plain, weighted;

  WICK_HOST_DEVICE GradientSums operator+(GradientSums other) const {
    return {plain + other.plain, weighted + other.weighted};
  }
};

/// Takes those sums, which are also the gradients of the bias and the weight.
struct BatchNormSumGradient {
  static constexpr const char* name = "batch_norm_sum_gradient";
  BatchNormTerms terms;
  const void* output_gradient;
  GradientSums* sums;
  ChannelTarget weight_gradient, bias_gradient;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

struct BatchNormInputGradient {
  static constexpr const char* name = "batch_norm_input_gradient";
  BatchNormTerms terms;
  const void* output_gradient;
  const GradientSums* sums;  ///< Over all ranks.
  void* input_gradient;      ///< Or null. It may be the output's gradient.
  void* residual_gradient;   ///< Or null.
  ChannelTarget input_bias_gradient;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
