#pragma once

// Checking and preparing the arguments that several functions share. Errors start with `operation`.

#include <utility>

#include <wick/core/autograd.h>
#include <wick/core/graph/attributes.h>
#include <wick/core/ops/functional.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/channels/channels.h>
#include <wick/kernels/pool/pooling.h>

namespace wick::nn {

/// Throws unless dropout can use it.
void check_probability(double probability);

/// Throws unless the input is a floating [N, C, H, W] whose sizes fit the kernels' ints.
void check_images(const char* operation, const Tensor& input);

/// The tensor with its channels varying fastest. It stays exclusive if it was.
Tensor channels_last(Tensor tensor);

/// An uninitialized tensor of a shape, with another's dtype and device, channels-last.
Tensor empty_like(const Tensor& tensor, const Shape& shape);

/// The values as dense float32, or undefined if they are.
Tensor dense_floats(const Tensor& values);

/// Throws unless the values are undefined, or one for each channel.
void check_per_channel(const char* operation, const char* name, const Tensor& values, const Tensor& input,
                       int64_t channels);

/// Where a kernel puts the gradient of such an input, if that is wanted.
kernels::ChannelTarget channel_target(autograd::Gradients& inputs, int input);

/// A window's movement down and across images. Throws unless it fits at least once.
std::pair<kernels::Window, kernels::Window> slide(const char* operation, const Tensor& images, Size2 size,
                                                  Size2 stride, Size2 padding, Size2 dilation = 1);

/// The same with a pool's defaults and limits.
std::pair<kernels::Window, kernels::Window> slide(const char* operation, const Tensor& images, Size2 size,
                                                  const PoolOptions& options);

/// A convolution's padding along one axis. `extra` is one more at the end, which kSame may need.
struct ConvPadding {
  ConvPadding(const char* operation, int padding, int64_t kernel, int stride, int dilation);

  int both, extra = 0;
};

/// A fused kernel's max-pool over the input, which is off if there is none.
kernels::Pooling pooling_for(const Tensor& input, const std::optional<Epilogue::MaxPool>& pool);

/// Applies a reduction to the losses of all elements.
Tensor reduce_losses(const Tensor& losses, Reduction reduction);

void list_pool(Attributes& attributes, Size2 window, const PoolOptions& options);

/// "3" if all sizes are that, or else "(3, 5)".
std::string describe_sizes(const Shape& sizes);
inline std::string describe_size(Size2 size) { return describe_sizes({size.height, size.width}); }

/// ", name=value", or nothing if the value is the usual one.
std::string describe_option(const char* name, Size2 value, Size2 usual);

}  // namespace wick::nn
