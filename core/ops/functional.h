#pragma once

// Differentiable functions with the names, shapes and results of torch.nn.functional. Images are
// [N, C, H, W] in any layout, and come out channels-last, except that activations and dropout keep
// their input's. Convolutions and pools also take one without N.
// An undefined tensor stands for an absent one.

#include <memory>
#include <optional>

#include <wick/core/ops/losses.h>
#include <wick/core/ops/options.h>
#include <wick/core/ranks.h>
#include <wick/core/tensor.h>
#include <wick/kernels/activation/activation.h>

namespace wick::nn {

/// The weight is [out_channels, in_channels / groups, height, width].
Tensor conv2d(Tensor input, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

/// The input is [N, C, L], and the weight [out_channels, in_channels / groups, length].
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const Conv1dOptions& options = {});
/// The input is [N, C, D, H, W]. Like a pool's, the output has its channels varying fastest.
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const Conv3dOptions& options = {});
/// The weight is [in_channels, out_channels / groups, height, width].
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

/// input[..., in] × weight[out, in]ᵀ + bias[out].
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

Tensor relu(Tensor input);
Tensor relu6(Tensor input);
Tensor gelu(Tensor input);
Tensor gelu_tanh(Tensor input);  ///< PyTorch's `approximate="tanh"`.
Tensor silu(Tensor input);
Tensor sigmoid(Tensor input);
Tensor tanh(Tensor input);
Tensor hardswish(Tensor input);
Tensor hardsigmoid(Tensor input);
Tensor leaky_relu(Tensor input, double negative_slope = kNegativeSlope);
Tensor softplus(Tensor input, double beta = 1, double threshold = 20);

/// Zeroes each element with the given probability, to the nearest 2^-16, and scales up the rest.
Tensor dropout(Tensor input, double probability = 0.5, bool training = true);
/// The same for whole channels of each sample, and for whole samples, as a residual block's branch is
/// dropped.
Tensor dropout2d(const Tensor& input, double probability = 0.5, bool training = true);
Tensor stochastic_depth(const Tensor& input, double probability, bool training = true);

/// A NaN comes through; among equal maxima, the first takes the gradient.
Tensor max_pool2d(Tensor input, Size2 window, const PoolOptions& options = {});
/// The same, and the place of each maximum in its flattened image. This isn't a fused pass.
ValuesAndIndices max_pool2d_with_indices(const Tensor& input, Size2 window, const PoolOptions& options = {});

/// By default, padding counts as zeros in the mean.
Tensor avg_pool2d(const Tensor& input, Size2 window, const PoolOptions& options = {});
Tensor adaptive_avg_pool2d(const Tensor& input, Size2 output);

// The same pools for sequences, [N, C, L], and for volumes, [N, C, D, H, W].
Tensor max_pool1d(const Tensor& input, int window, const Pool1dOptions& options = {});
Tensor max_pool3d(const Tensor& input, Size3 window, const Pool3dOptions& options = {});
ValuesAndIndices max_pool1d_with_indices(const Tensor& input, int window, const Pool1dOptions& options = {});
ValuesAndIndices max_pool3d_with_indices(const Tensor& input, Size3 window,
                                         const Pool3dOptions& options = {});
Tensor avg_pool1d(const Tensor& input, int window, const Pool1dOptions& options = {});
Tensor avg_pool3d(const Tensor& input, Size3 window, const Pool3dOptions& options = {});
Tensor adaptive_avg_pool1d(const Tensor& input, int output);
Tensor adaptive_avg_pool3d(const Tensor& input, Size3 output);

/// What follows a convolution or a linear layer, in this order.
struct Epilogue {
  struct MaxPool {
    Size2 window;
    PoolOptions options;
  };

  Tensor bias;  ///< One float32 per channel of an image, or else per element of the last dimension.
  Activation activation = Activation::none;
  std::optional<MaxPool> max_pool;
  double dropout = 0;
  double negative_slope = kNegativeSlope;
};

/// All of it in one pass each way, as the same steps are when they are called one after the other.
Tensor epilogue(Tensor input, const Epilogue& steps);

/// BatchNorm's tensors, all float32 [C] but the count, and what its pass also does:
///
///     after(normalize(before(input + input_bias)) × weight + bias + residual)
struct BatchNormArguments {
  Tensor running_mean, running_var;  ///< Read in evaluation; in training, updated if defined. Dense.
  Tensor num_batches_tracked;        ///< One int64, counted up in training if defined.
  Tensor weight, bias;
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
  /// Makes it SyncBatchNorm: training statistics span all ranks' batches, which may be uneven or empty.
  /// The gradients of weight and bias stay this rank's own. Without `before`, that of input_bias sums to zero
  /// over the ranks, and is zero on each.
  std::shared_ptr<Ranks> communicator;

  Tensor input_bias;
  Activation before = Activation::none;
  Tensor residual;
  Activation after = Activation::none;
  double negative_slope = kNegativeSlope;  ///< For either activation.
};

/// Normalizes each channel of [N, C], [N, C, L] or [N, C, H, W]. Training on no values at all leaves the
/// running statistics alone, and on one value per channel is an error.
Tensor batch_norm(Tensor input, const BatchNormArguments& arguments);

/// Normalizes over the last dimensions, whose sizes are given. Under autocast, this and the next two give
/// float32.
Tensor layer_norm(const Tensor& input, const Shape& sizes, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);
/// Normalizes groups of channels in each sample of [N, C, ...].
Tensor group_norm(const Tensor& input, int groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

struct NormalizeOptions {
  double p = 2;
  int dim = 1;
  double eps = 1e-12;
};
/// Divides by the norm along a dimension.
Tensor normalize(const Tensor& input, const NormalizeOptions& options = {});

/// The weight's row for each int64 index. The row `padding_index` gets no gradient.
Tensor embedding(const Tensor& index, const Tensor& weight, std::optional<int64_t> padding_index = {});
/// int64, with a new last dimension. With -1 classes, the host waits for the largest index.
Tensor one_hot(const Tensor& index, int64_t classes = -1);

/// A vector or a matrix needs no dimension, and then takes its last. Under autocast, these two give float32.
Tensor softmax(const Tensor& input, std::optional<int> dim = {});
Tensor log_softmax(const Tensor& input, std::optional<int> dim = {});

/// Whether the calling thread's operations are fused. They are, unless it is turned off for comparison.
void set_fusion(bool enabled);
bool fusion_enabled();

}  // namespace wick::nn
