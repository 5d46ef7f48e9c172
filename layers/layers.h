#pragma once

// The layers of torch.nn, with its defaults, keys and initial weights.

#include <memory>
#include <string>

#include <wick/layers/functional.h>
#include <wick/layers/module.h>

namespace wick::nn {

class Conv2d final : public Module {
 public:
  Conv2d(int in_channels, int out_channels, Size2 kernel, const ConvOptions& settings = {});
  Tensor forward(Tensor input) override { return conv2d(input, weight, bias, options); }
  std::string describe() const override;

  ConvOptions options;
  Tensor weight, bias;
};

struct LinearOptions {
  bool bias = true;
};

class Linear final : public Module {
 public:
  Linear(int in_features, int out_features, const LinearOptions& options = {});
  Tensor forward(Tensor input) override { return linear(input, weight, bias); }
  std::string describe() const override;

  Tensor weight, bias;
};

/// What the activation layers have in common.
class ActivationLayer : public Module {
 public:
  Tensor forward(Tensor input) final;
  std::string describe() const final;
  Activation activation() const { return activation_; }

 protected:
  explicit ActivationLayer(Activation activation) : activation_(activation) {}

 private:
  Activation activation_;
};

struct ReLU final : ActivationLayer {
  ReLU() : ActivationLayer(Activation::relu) {}
};

struct ReLU6 final : ActivationLayer {
  ReLU6() : ActivationLayer(Activation::relu6) {}
};

struct GELU final : ActivationLayer {
  GELU() : ActivationLayer(Activation::gelu) {}
};

class Dropout final : public Module {
 public:
  explicit Dropout(double probability = 0.5);
  Tensor forward(Tensor input) override { return dropout(std::move(input), p, training()); }
  std::string describe() const override;

  double p;
};

class MaxPool2d final : public Module {
 public:
  explicit MaxPool2d(Size2 size, const PoolOptions& settings = {}) : window(size), options(settings) {}
  Tensor forward(Tensor input) override { return max_pool2d(std::move(input), window, options); }
  std::string describe() const override;

  Size2 window;
  PoolOptions options;
};

class AvgPool2d final : public Module {
 public:
  explicit AvgPool2d(Size2 size, const PoolOptions& settings = {}) : window(size), options(settings) {}
  Tensor forward(Tensor input) override { return avg_pool2d(input, window, options); }
  std::string describe() const override;

  Size2 window;
  PoolOptions options;
};

class AdaptiveAvgPool2d final : public Module {
 public:
  explicit AdaptiveAvgPool2d(Size2 size) : output(size) {}
  Tensor forward(Tensor input) override { return adaptive_avg_pool2d(input, output); }
  std::string describe() const override;

  Size2 output;
};

/// Flattens all but the first dimension, in PyTorch's order.
class Flatten final : public Module {
 public:
  Tensor forward(Tensor input) override { return input.flatten(1); }
  std::string describe() const override { return "Flatten"; }
};

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
};

/// What BatchNorm1d, BatchNorm2d and SyncBatchNorm have in common.
class BatchNorm : public Module {
 public:
  Tensor forward(Tensor input) final { return batch_norm(input, arguments(input)); }
  std::string describe() const final;

  /// What forward() passes to batch_norm(). A block sets the fused steps in it and calls that itself.
  BatchNormArguments arguments(const Tensor& input) const;

  BatchNormOptions options;
  Tensor weight, bias, running_mean, running_var, num_batches_tracked;
  /// When set, training statistics span all its ranks.
  std::shared_ptr<dist::Communicator> communicator;

 protected:
  /// Takes inputs of `fewest_dims` to `most_dims` dimensions.
  BatchNorm(int features, const BatchNormOptions& settings, int fewest_dims, int most_dims);

 private:
  int fewest_dims_, most_dims_;
};

struct BatchNorm1d final : BatchNorm {
  explicit BatchNorm1d(int features, const BatchNormOptions& settings = {})
      : BatchNorm(features, settings, 2, 3) {}
};

struct BatchNorm2d final : BatchNorm {
  explicit BatchNorm2d(int channels, const BatchNormOptions& settings = {})
      : BatchNorm(channels, settings, 4, 4) {}
};

struct SyncBatchNorm final : BatchNorm {
  SyncBatchNorm(int features, std::shared_ptr<dist::Communicator> ranks,
                const BatchNormOptions& settings = {})
      : BatchNorm(features, settings, 2, 4) {
    communicator = std::move(ranks);
  }
};

/// Makes every BatchNorm in the model a SyncBatchNorm, in place. Keys and tensors stay as they are.
void convert_sync_batchnorm(Module& model, const std::shared_ptr<dist::Communicator>& communicator);

}  // namespace wick::nn
