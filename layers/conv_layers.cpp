// The convolutions' modules.
#include <algorithm>

#include <wick/core/ops/arguments.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/default_weights.h>
#include <wick/layers/layers.h>

namespace wick::nn {
namespace {

void check_layer(const char* name, int in_channels, int out_channels, Size2 kernel, int groups) {
  check(std::min({in_channels, out_channels, kernel.height, kernel.width}) > 0,
        "{}: the channels, {} and {}, and the kernel's size, {}, must be positive", name, in_channels,
        out_channels, describe_size(kernel));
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
  return fmt::format("{}({}, {}, {}{}{}{}{}{}{})", name, transposed ? weight.size(0) : grouped,
                     transposed ? grouped : weight.size(0),
                     describe_size({static_cast<int>(weight.size(2)), static_cast<int>(weight.size(-1))}),
                     describe_option("stride", layer.options.stride, 1),
                     describe_option("padding", layer.options.padding, 0), more,
                     describe_option("dilation", layer.options.dilation, 1),
                     describe_option("groups", layer.options.groups, 1),
                     layer.bias.defined() ? "" : ", bias=false");
}

}  // namespace

Conv1d::Conv1d(int in_channels, int out_channels, int kernel, const Conv1dOptions& settings)
    : Handle(settings) {
  check_layer("Conv1d", in_channels, out_channels, kernel, options.groups);
  weight = default_filters({out_channels, in_channels / options.groups, kernel});
  bias = default_bias(options.bias, out_channels, weight);
}

Conv2d::Conv2d(int in_channels, int out_channels, Size2 kernel, const ConvOptions& settings)
    : Handle(settings) {
  check_layer("Conv2d", in_channels, out_channels, kernel, options.groups);
  weight = default_filters({out_channels, in_channels / options.groups, kernel.height, kernel.width});
  bias = default_bias(options.bias, out_channels, weight);
}

ConvTranspose2d::ConvTranspose2d(int in_channels, int out_channels, Size2 kernel,
                                 const ConvTransposeOptions& settings)
    : Handle(settings) {
  check_layer("ConvTranspose2d", in_channels, out_channels, kernel, options.groups);
  weight = default_filters({in_channels, out_channels / options.groups, kernel.height, kernel.width});
  bias = default_bias(options.bias, out_channels, weight);
}

std::string Conv1d::describe() const { return describe_conv("Conv1d", *this, false); }
std::string Conv2d::describe() const { return describe_conv("Conv2d", *this, false); }

std::string ConvTranspose2d::describe() const {
  return describe_conv("ConvTranspose2d", *this, true,
                       describe_option("output_padding", options.output_padding, 0));
}

}  // namespace wick::nn
