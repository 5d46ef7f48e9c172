#include <cmath>

#include <wick/kernels/runtime/check.h>
#include <wick/layers/arguments.h>
#include <wick/layers/layers.h>

namespace wick::nn {
namespace {

/// PyTorch's default for the weights and biases of convolutions and linear layers.
Tensor initial(const Shape& shape, int64_t fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return Tensor::empty(shape, {.layout = Layout::channels_last}).uniform_(-bound, bound);
}

/// ", name=value", unless the value is the usual one.
std::string setting(const char* name, Size2 value, Size2 usual) {
  return value == usual ? "" : fmt::format(", {}={}", name, describe_size(value));
}

std::string describe_pool(const char* name, Size2 window, const PoolOptions& options) {
  return fmt::format("{}({}{}{})", name, describe_size(window),
                     setting("stride", options.stride.value_or(window), window),
                     setting("padding", options.padding, 0));
}

}  // namespace

Conv2d::Conv2d(int in_channels, int out_channels, Size2 kernel, const ConvOptions& settings)
    : options(settings) {
  check(in_channels > 0 && out_channels > 0 && kernel.height > 0 && kernel.width > 0,
        "Conv2d: the channels, {} and {}, and the kernel's size, {}, must be positive", in_channels,
        out_channels, describe_size(kernel));
  check(options.groups > 0 && in_channels % options.groups == 0 && out_channels % options.groups == 0,
        "Conv2d: {} input and {} output channels can't form {} groups", in_channels, out_channels,
        options.groups);
  const int64_t inputs = in_channels / options.groups;
  const int64_t fan_in = inputs * kernel.height * kernel.width;
  weight = register_parameter("weight", initial({out_channels, inputs, kernel.height, kernel.width}, fan_in));
  if (options.bias) bias = register_parameter("bias", initial({out_channels}, fan_in));
}

std::string Conv2d::describe() const {
  return fmt::format("Conv2d({}, {}, {}{}{}{}{}{})", weight.size(1) * options.groups, weight.size(0),
                     describe_size({static_cast<int>(weight.size(2)), static_cast<int>(weight.size(3))}),
                     setting("stride", options.stride, 1), setting("padding", options.padding, 0),
                     setting("dilation", options.dilation, 1), setting("groups", options.groups, 1),
                     bias.defined() ? "" : ", bias=false");
}

Linear::Linear(int in_features, int out_features, const LinearOptions& options) {
  check(in_features > 0 && out_features > 0, "Linear: the features, {} and {}, must be positive", in_features,
        out_features);
  weight = register_parameter("weight", initial({out_features, in_features}, in_features));
  if (options.bias) bias = register_parameter("bias", initial({out_features}, in_features));
}

std::string Linear::describe() const {
  return fmt::format("Linear({}, {}{})", weight.size(1), weight.size(0),
                     bias.defined() ? "" : ", bias=false");
}

Tensor ActivationLayer::forward(Tensor input) {
  return epilogue(std::move(input), {.activation = activation_});
}

std::string ActivationLayer::describe() const {
  constexpr const char* names[] = {"Identity", "ReLU", "ReLU6", "GELU"};
  return names[static_cast<int>(activation_)];
}

Dropout::Dropout(double probability) : p(probability) { check_probability(p); }

std::string Dropout::describe() const { return fmt::format("Dropout({})", p); }
std::string MaxPool2d::describe() const { return describe_pool("MaxPool2d", window, options); }
std::string AvgPool2d::describe() const { return describe_pool("AvgPool2d", window, options); }
std::string AdaptiveAvgPool2d::describe() const {
  return fmt::format("AdaptiveAvgPool2d({})", describe_size(output));
}

BatchNorm::BatchNorm(int features, const BatchNormOptions& settings, int fewest_dims, int most_dims)
    : options(settings), fewest_dims_(fewest_dims), most_dims_(most_dims) {
  check(features > 0, "BatchNorm: the number of features must be positive, but is {}", features);
  if (options.affine) {
    weight = register_parameter("weight", Tensor::ones({features}));
    bias = register_parameter("bias", Tensor::zeros({features}));
  }
  running_mean = register_buffer("running_mean", Tensor::zeros({features}));
  running_var = register_buffer("running_var", Tensor::ones({features}));
  num_batches_tracked = register_buffer("num_batches_tracked", Tensor::zeros({}, {.dtype = DType::int64}));
}

std::string BatchNorm::describe() const {
  const char* name = communicator ? "SyncBatchNorm" : (most_dims_ == 3 ? "BatchNorm1d" : "BatchNorm2d");
  return fmt::format("{}({}{})", name, running_mean.size(0), options.affine ? "" : ", affine=false");
}

BatchNormArguments BatchNorm::arguments(const Tensor& input) const {
  if (input.dim() < fewest_dims_ || input.dim() > most_dims_) {
    fail("{}: the input {} has {} dimensions, but must have {}", describe(), input.shape(), input.dim(),
         fewest_dims_ == most_dims_ ? std::to_string(most_dims_)
                                    : fmt::format("{} to {}", fewest_dims_, most_dims_));
  }
  return {.running_mean = running_mean,
          .running_var = running_var,
          .num_batches_tracked = num_batches_tracked,
          .weight = weight,
          .bias = bias,
          .training = training(),
          .momentum = options.momentum,
          .eps = options.eps,
          .communicator = communicator};
}

void convert_sync_batchnorm(Module& model, const std::shared_ptr<dist::Communicator>& communicator) {
  model.apply([&](Module& module) {
    if (auto* norm = dynamic_cast<BatchNorm*>(&module)) norm->communicator = communicator;
  });
}

}  // namespace wick::nn
