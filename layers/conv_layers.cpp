// The convolutions' modules.
#include <algorithm>

#include <wick/core/ops/arguments.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/default_weights.h>
#include <wick/layers/layers.h>

namespace wick::nn {
namespace {

Shape per_axis(Size2 size) { return {size.height, size.width}; }
Shape per_axis(Size3 size) { return {size.depth, size.height, size.width}; }
Shape per_axis(int size) { return {size}; }

void check_layer(const char* name, int in_channels, int out_channels, const Shape& kernel, int groups) {
  check(std::min(in_channels, out_channels) > 0 && std::ranges::min(kernel) > 0,
        "{}: the channels, {} and {}, and the kernel's size, {}, must be positive", name, in_channels,
        out_channels, describe_sizes(kernel));
  check(groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
        "{}: {} input and {} output channels can't form {} groups", name, in_channels, out_channels, groups);
}

Tensor default_filters(const Shape& shape) {
  return default_weights(shape, count_elements(shape) / shape[0]);
}

Tensor default_bias(bool wanted, int channels, const Tensor& filters) {
  return wanted ? default_weights({channels}, filters.numel() / filters.size(0)) : Tensor();
}

template <class Layer>
std::string describe_conv(const char* name, const Layer& layer, bool transposed,
                          const std::string& more = "") {
  const Tensor& weight = layer.weight;
  const int64_t grouped = weight.size(1) * layer.options.groups;
  const auto option = [](const char* key, auto size, int usual) {
    return size == usual ? "" : fmt::format(", {}={}", key, describe_sizes(per_axis(size)));
  };
  return fmt::format("{}({}, {}, {}{}{}{}{}{}{})", name, transposed ? weight.size(0) : grouped,
                     transposed ? grouped : weight.size(0),
                     describe_sizes({weight.shape().begin() + 2, weight.shape().end()}),
                     option("stride", layer.options.stride, 1), option("padding", layer.options.padding, 0),
                     more, option("dilation", layer.options.dilation, 1),
                     option("groups", layer.options.groups, 1), layer.bias.defined() ? "" : ", bias=false");
}

}  // namespace

Conv1d::Conv1d(int in_channels, int out_channels, int kernel, const Conv1dOptions& settings)
    : Handle(settings) {
  check_layer("Conv1d", in_channels, out_channels, per_axis(kernel), options.groups);
  weight = default_filters({out_channels, in_channels / options.groups, kernel});
  bias = default_bias(options.bias, out_channels, weight);
}

Conv2d::Conv2d(int in_channels, int out_channels, Size2 kernel, const ConvOptions& settings)
    : Handle(settings) {
  check_layer("Conv2d", in_channels, out_channels, per_axis(kernel), options.groups);
  weight = default_filters({out_channels, in_channels / options.groups, kernel.height, kernel.width});
  bias = default_bias(options.bias, out_channels, weight);
}

Conv3d::Conv3d(int in_channels, int out_channels, Size3 kernel, const Conv3dOptions& settings)
    : Handle(settings) {
  check_layer("Conv3d", in_channels, out_channels, per_axis(kernel), options.groups);
  weight = default_filters(
      {out_channels, in_channels / options.groups, kernel.depth, kernel.height, kernel.width});
  bias = default_bias(options.bias, out_channels, weight);
}

ConvTranspose2d::ConvTranspose2d(int in_channels, int out_channels, Size2 kernel,
                                 const ConvTransposeOptions& settings)
    : Handle(settings) {
  check_layer("ConvTranspose2d", in_channels, out_channels, per_axis(kernel), options.groups);
  weight = default_filters({in_channels, out_channels / options.groups, kernel.height, kernel.width});
  bias = default_bias(options.bias, out_channels, weight);
}

std::string Conv1d::describe() const { return describe_conv("Conv1d", *this, false); }
std::string Conv2d::describe() const { return describe_conv("Conv2d", *this, false); }
std::string Conv3d::describe() const { return describe_conv("Conv3d", *this, false); }

std::string ConvTranspose2d::describe() const {
  return describe_conv("ConvTranspose2d", *this, true,
                       describe_option("output_padding", options.output_padding, 0));
}

}  // namespace wick::nn
