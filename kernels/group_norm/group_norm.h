// Normalization of dense [samples, pixels, channels], where each sample's channels form groups with
// statistics of their own. LayerNorm is the case of one pixel and one group.
#pragma once

#include <cstdint>

#include <wick/kernels/channels/channels.h>
#include <wick/kernels/runtime/dtype.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

struct GroupNorm {
  static constexpr const char* name = "group_norm";
  DType dtype;
  int64_t samples;
  int pixels, groups, group_channels;  ///< A sample has fewer than 2^31 elements.
  float eps;
  const void* input;
  const float *weight, *bias;       ///< One for each channel.
  float *mean, *inverse_deviation;  ///< Written for each group of each sample.
  void* output;
  /// With these two, `input + residual` is rounded to the dtype, stored in `sum`, and normalized in the
  /// input's place. The sum may overwrite either of its terms.
  const void* residual = nullptr;
  void* sum = nullptr;
  DType residual_dtype = dtype;  ///< Beside float32 it may have 16 bits, as a branch has under autocast.
  DType output_dtype =
      dtype;  ///< Also that of the output's gradient. Only a GPU takes another than the dtype.

  WICK_HOST_DEVICE int channels() const { return groups * group_channels; }
  WICK_HOST_DEVICE int group_size() const { return pixels * group_channels; }
  /// Where the values that were normalized are afterwards.
  WICK_HOST_DEVICE const void* values() const { return sum != nullptr ? sum : input; }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// The gradients of the input, the weight and the bias. No sum's order depends on the number of threads.
struct GroupNormGradient {
  static constexpr const char* name = "group_norm_gradient";
  /// Its values(), weight and statistics are read. Its output takes the input's gradient, unless it is null.
  GroupNorm forward;
  const void* output_gradient;
  bool accumulate = false;  ///< Add to that output. Otherwise it is never read.
  ChannelTarget weight_gradient{}, bias_gradient{};
  const void* addend = nullptr;  ///< What `accumulate` adds to, if that isn't the output itself.

  WICK_HOST_DEVICE const void* gradient_so_far() const { return addend != nullptr ? addend : forward.output; }
  bool wants_parameters() const { return weight_gradient.data != nullptr || bias_gradient.data != nullptr; }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
