#pragma once

// The layers of torch.nn, with its defaults, keys and initial weights. A layer's public members are
// references to what its copies share, so a change to one, such as `layer.weight = other`, reaches any model
// that holds it. A class with such members has a copy constructor that leaves them out, so that they are
// bound anew.

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include <wick/dist/communicator.h>
#include <wick/layers/functional.h>
#include <wick/layers/layer_handle.h>
#include <wick/layers/shared.h>

namespace wick::nn {

/// A layer with a weight and a bias. One that is undefined is left out.
class WeightedLayer : public Module {
 public:
  Tensor& weight = parameter_slot("weight");
  Tensor& bias = parameter_slot("bias");

 protected:
  WeightedLayer() = default;
  WeightedLayer(const WeightedLayer& other) : Module(other) {}
};

/// What the convolutions have in common.
template <class Options>
class ConvLayer : public WeightedLayer {
  Shared<Options> options_;

 public:
  Options& options = *options_;

 protected:
  explicit ConvLayer(const Options& settings) : options_(settings) {}
  ConvLayer(const ConvLayer& other) : WeightedLayer(other), options_(other.options_) {}
};

struct Conv2d final : detail::Handle<Conv2d, ConvLayer<ConvOptions>> {
  Conv2d(int in_channels, int out_channels, Size2 kernel, const ConvOptions& settings = {});
  Tensor forward(Tensor input) override { return conv2d(input, weight, bias, options); }
  std::string describe() const override;
};

struct Conv1d final : detail::Handle<Conv1d, ConvLayer<Conv1dOptions>> {
  Conv1d(int in_channels, int out_channels, int kernel, const Conv1dOptions& settings = {});
  Tensor forward(Tensor input) override { return conv1d(input, weight, bias, options); }
  std::string describe() const override;
};

struct Conv3d final : detail::Handle<Conv3d, ConvLayer<Conv3dOptions>> {
  Conv3d(int in_channels, int out_channels, Size3 kernel, const Conv3dOptions& settings = {});
  Tensor forward(Tensor input) override { return conv3d(input, weight, bias, options); }
  std::string describe() const override;
};

struct ConvTranspose2d final : detail::Handle<ConvTranspose2d, ConvLayer<ConvTransposeOptions>> {
  ConvTranspose2d(int in_channels, int out_channels, Size2 kernel, const ConvTransposeOptions& settings = {});
  Tensor forward(Tensor input) override { return conv_transpose2d(input, weight, bias, options); }
  std::string describe() const override;
};

class Embedding final : public detail::Handle<Embedding> {
  Shared<std::optional<int64_t>> padding_index_;

 public:
  Embedding(int64_t count, int64_t features, std::optional<int64_t> padding = {});
  Embedding(const Embedding& other) : Handle(other), padding_index_(other.padding_index_) {}
  Embedding& operator=(const Embedding& other) {
    Handle::operator=(other);
    return *this;
  }
  Tensor forward(Tensor input) override { return embedding(input, weight, padding_index); }
  std::string describe() const override;

  std::optional<int64_t>& padding_index = *padding_index_;
  Tensor& weight = parameter_slot("weight");
};

/// Any function as a layer, as in `nn::Lambda("Mean", [](Tensor x) { return x.mean(1); })`. deep_copy()
/// copies the layers and Parameters that it has captured by value.
class Lambda : public Module {
 public:
  template <std::convertible_to<std::function<Tensor(Tensor)>> Function>
  Lambda(std::string description, Function function)
      : description_(std::move(description)),
        function_(std::move(function)),
        // A class with a reference in it has no standard layout.
        has_references_(std::is_trivially_copyable_v<Function> && !std::is_standard_layout_v<Function>) {}
  Tensor forward(Tensor input) final { return (*function_)(std::move(input)); }
  std::string describe() const final { return description_; }

 private:
  std::shared_ptr<Module> copy_handle() const override;

  std::string description_;
  Shared<std::function<Tensor(Tensor)>> function_;
  bool has_references_;
};

struct LinearOptions {
  bool bias = true;
};

struct Linear final : detail::Handle<Linear, WeightedLayer> {
  Linear(int in_features, int out_features, const LinearOptions& options = {});
  Tensor forward(Tensor input) override { return linear(input, weight, bias); }
  std::string describe() const override;
};

/// What the activation layers have in common.
class ActivationLayer : public Module {
 public:
  Tensor forward(Tensor input) final;
  std::string describe() const final;
  Activation activation() const { return activation_; }
  double negative_slope() const { return negative_slope_; }

 protected:
  explicit ActivationLayer(Activation activation, double negative_slope = kNegativeSlope)
      : activation_(activation), negative_slope_(negative_slope) {}

 private:
  Activation activation_;
  double negative_slope_;
};

struct ReLU final : detail::Handle<ReLU, ActivationLayer> {
  ReLU() : Handle(Activation::relu) {}
};

struct ReLU6 final : detail::Handle<ReLU6, ActivationLayer> {
  ReLU6() : Handle(Activation::relu6) {}
};

struct GELU final : detail::Handle<GELU, ActivationLayer> {
  GELU() : Handle(Activation::gelu) {}
};

struct GELUTanh final : detail::Handle<GELUTanh, ActivationLayer> {
  GELUTanh() : Handle(Activation::gelu_tanh) {}
};

struct SiLU final : detail::Handle<SiLU, ActivationLayer> {
  SiLU() : Handle(Activation::silu) {}
};

struct Sigmoid final : detail::Handle<Sigmoid, ActivationLayer> {
  Sigmoid() : Handle(Activation::sigmoid) {}
};

struct Tanh final : detail::Handle<Tanh, ActivationLayer> {
  Tanh() : Handle(Activation::tanh) {}
};

struct Hardswish final : detail::Handle<Hardswish, ActivationLayer> {
  Hardswish() : Handle(Activation::hardswish) {}
};

struct Hardsigmoid final : detail::Handle<Hardsigmoid, ActivationLayer> {
  Hardsigmoid() : Handle(Activation::hardsigmoid) {}
};

struct Softplus final : detail::Handle<Softplus, ActivationLayer> {
  Softplus() : Handle(Activation::softplus) {}
};

struct LeakyReLU final : detail::Handle<LeakyReLU, ActivationLayer> {
  explicit LeakyReLU(double slope = kNegativeSlope) : Handle(Activation::leaky_relu, slope) {}
};

/// What the layers that drop values in training have in common.
class DropLayer : public Module {
  const char* name_;
  Shared<double> p_;

 public:
  std::string describe() const final;

  double& p = *p_;

 protected:
  DropLayer(const char* name, double probability);
  DropLayer(const DropLayer& other) : Module(other), name_(other.name_), p_(other.p_) {}
};

struct Dropout final : detail::Handle<Dropout, DropLayer> {
  explicit Dropout(double probability = 0.5) : Handle("Dropout", probability) {}
  Tensor forward(Tensor input) override { return dropout(std::move(input), p, training()); }
};

struct Dropout2d final : detail::Handle<Dropout2d, DropLayer> {
  explicit Dropout2d(double probability = 0.5) : Handle("Dropout2d", probability) {}
  Tensor forward(Tensor input) override { return dropout2d(input, p, training()); }
};

struct StochasticDepth final : detail::Handle<StochasticDepth, DropLayer> {
  explicit StochasticDepth(double probability) : Handle("StochasticDepth", probability) {}
  Tensor forward(Tensor input) override { return stochastic_depth(input, p, training()); }
};

/// What MaxPool2d and AvgPool2d have in common.
class PoolLayer : public Module {
  Shared<std::pair<Size2, PoolOptions>> settings_;

 public:
  Size2& window = settings_->first;
  PoolOptions& options = settings_->second;

 protected:
  PoolLayer(Size2 size, const PoolOptions& settings) : settings_(std::pair(size, settings)) {}
  PoolLayer(const PoolLayer& other) : Module(other), settings_(other.settings_) {}
};

struct MaxPool2d final : detail::Handle<MaxPool2d, PoolLayer> {
  explicit MaxPool2d(Size2 size, const PoolOptions& settings = {}) : Handle(size, settings) {}
  Tensor forward(Tensor input) override { return max_pool2d(std::move(input), window, options); }
  std::string describe() const override;
};

struct AvgPool2d final : detail::Handle<AvgPool2d, PoolLayer> {
  explicit AvgPool2d(Size2 size, const PoolOptions& settings = {}) : Handle(size, settings) {}
  Tensor forward(Tensor input) override { return avg_pool2d(input, window, options); }
  std::string describe() const override;
};

class AdaptiveAvgPool2d final : public detail::Handle<AdaptiveAvgPool2d> {
  Shared<Size2> output_;

 public:
  explicit AdaptiveAvgPool2d(Size2 size) : output_(size) {}
  AdaptiveAvgPool2d(const AdaptiveAvgPool2d& other) : Handle(other), output_(other.output_) {}
  AdaptiveAvgPool2d& operator=(const AdaptiveAvgPool2d& other) {
    Handle::operator=(other);
    return *this;
  }
  Tensor forward(Tensor input) override { return adaptive_avg_pool2d(input, output); }
  std::string describe() const override;

  Size2& output = *output_;
};

/// Flattens all but the first dimension, in PyTorch's order.
struct Flatten final : detail::Handle<Flatten> {
  Tensor forward(Tensor input) override { return input.flatten(1); }
};

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
};

/// What BatchNorm1d, BatchNorm2d and SyncBatchNorm have in common.
class BatchNorm : public WeightedLayer {
  struct Settings {
    BatchNormOptions options;
    int fewest_dims, most_dims;
    std::shared_ptr<dist::Communicator> communicator;
  };
  Shared<Settings> settings_;

 public:
  Tensor forward(Tensor input) final;
  std::string describe() const final;

  BatchNormOptions& options = settings_->options;
  Tensor& running_mean = buffer_slot("running_mean");
  Tensor& running_var = buffer_slot("running_var");
  Tensor& num_batches_tracked = buffer_slot("num_batches_tracked");
  /// When set, training statistics span all its ranks.
  std::shared_ptr<dist::Communicator>& communicator = settings_->communicator;

 protected:
  /// Takes inputs of `fewest_dims` to `most_dims` dimensions.
  BatchNorm(int features, const BatchNormOptions& settings, int fewest_dims, int most_dims);
  BatchNorm(const BatchNorm& other) : WeightedLayer(other), settings_(other.settings_) {}
};

struct BatchNorm1d final : detail::Handle<BatchNorm1d, BatchNorm> {
  explicit BatchNorm1d(int features, const BatchNormOptions& settings = {})
      : Handle(features, settings, 2, 3) {}
};

struct BatchNorm2d final : detail::Handle<BatchNorm2d, BatchNorm> {
  explicit BatchNorm2d(int channels, const BatchNormOptions& settings = {})
      : Handle(channels, settings, 4, 4) {}
};

struct SyncBatchNorm final : detail::Handle<SyncBatchNorm, BatchNorm> {
  SyncBatchNorm(int features, std::shared_ptr<dist::Communicator> ranks,
                const BatchNormOptions& settings = {})
      : Handle(features, settings, 2, 4) {
    communicator = std::move(ranks);
  }
};

struct NormOptions {
  double eps = 1e-5;
  bool affine = true;
};

/// What LayerNorm, LayerNorm2d and GroupNorm have in common.
class SampleNorm : public WeightedLayer {
  std::string description_;
  Shared<double> eps_;

 public:
  std::string describe() const final { return description_; }

  double& eps = *eps_;

 protected:
  SampleNorm(std::string description, const Shape& sizes, const NormOptions& options);
  SampleNorm(const SampleNorm& other)
      : WeightedLayer(other), description_(other.description_), eps_(other.eps_) {}
};

class LayerNorm final : public detail::Handle<LayerNorm, SampleNorm> {
 public:
  explicit LayerNorm(const Shape& sizes, const NormOptions& options = {});
  explicit LayerNorm(int64_t features, const NormOptions& options = {})
      : LayerNorm(Shape{features}, options) {}
  Tensor forward(Tensor input) override { return layer_norm(input, sizes_, weight, bias, eps); }

 private:
  Shape sizes_;
};

/// Normalizes the channels of each pixel.
struct LayerNorm2d final : detail::Handle<LayerNorm2d, SampleNorm> {
  explicit LayerNorm2d(int channels, const NormOptions& options = {});
  Tensor forward(Tensor input) override;
};

class GroupNorm final : public detail::Handle<GroupNorm, SampleNorm> {
 public:
  GroupNorm(int groups, int channels, const NormOptions& options = {});
  Tensor forward(Tensor input) override { return group_norm(input, groups_, weight, bias, eps); }

 private:
  int groups_;
};

/// Makes every BatchNorm in the model a SyncBatchNorm, in place. Keys and tensors stay as they are.
void convert_sync_batchnorm(Module& model, const std::shared_ptr<dist::Communicator>& communicator);

}  // namespace wick::nn
