// The normalizations' modules.
#include <wick/core/ops/arguments.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>

namespace wick::nn {
namespace {

/// Gives a norm the weight and bias that change nothing.
void make_affine(WeightedLayer& norm, const Shape& sizes) {
  norm.weight = Tensor::ones(sizes).requires_grad_();
  norm.bias = Tensor::zeros(sizes).requires_grad_();
}

}  // namespace

BatchNorm::BatchNorm(int features, const BatchNormOptions& settings, int fewest_dims, int most_dims)
    : settings_(Settings{settings, fewest_dims, most_dims}) {
  check(features > 0, "BatchNorm: the number of features must be positive, but is {}", features);
  if (options.affine) make_affine(*this, {features});
  running_mean = Tensor::zeros({features});
  running_var = Tensor::ones({features});
  num_batches_tracked = Tensor::zeros({}, {.dtype = DType::int64});
}

std::string BatchNorm::describe() const {
  const char* name =
      communicator ? "SyncBatchNorm" : (settings_->most_dims == 3 ? "BatchNorm1d" : "BatchNorm2d");
  return fmt::format("{}({}{})", name, running_mean.size(0), options.affine ? "" : ", affine=false");
}

Tensor BatchNorm::forward(Tensor input) {
  const int fewest = settings_->fewest_dims, most = settings_->most_dims;
  if (input.dim() < fewest || input.dim() > most) {
    fail("{}: the input {} has {} dimensions, but must have {}", describe(), input.shape(), input.dim(),
         fewest == most ? std::to_string(most) : fmt::format("{} to {}", fewest, most));
  }
  return batch_norm(input, {.running_mean = running_mean,
                            .running_var = running_var,
                            .num_batches_tracked = num_batches_tracked,
                            .weight = weight,
                            .bias = bias,
                            .training = training(),
                            .momentum = options.momentum,
                            .eps = options.eps,
                            .communicator = communicator});
}

void convert_sync_batchnorm(Module& model, const std::shared_ptr<dist::Communicator>& communicator) {
  model.apply([&](Module& module) {
    if (auto* norm = dynamic_cast<BatchNorm*>(&module)) norm->communicator = communicator;
  });
}

SampleNorm::SampleNorm(std::string description, const Shape& sizes, const NormOptions& options)
    : description_(std::move(description)), eps_(options.eps) {
  if (options.affine) make_affine(*this, sizes);
}

LayerNorm::LayerNorm(const Shape& sizes, const NormOptions& options)
    : Handle(fmt::format("LayerNorm({})", to_string(sizes)), sizes, options), sizes_(sizes) {}

LayerNorm2d::LayerNorm2d(int channels, const NormOptions& options)
    : Handle(fmt::format("LayerNorm2d({})", channels), {channels}, options) {}

Tensor LayerNorm2d::forward(Tensor input) {
  check_images("LayerNorm2d", input);
  return layer_norm(input.permute({0, 2, 3, 1}), {input.size(1)}, weight, bias, eps).permute({0, 3, 1, 2});
}

GroupNorm::GroupNorm(int groups, int channels, const NormOptions& options)
    : Handle(fmt::format("GroupNorm({}, {})", groups, channels), {channels}, options), groups_(groups) {
  check(groups > 0 && channels % groups == 0, "GroupNorm: {} channels can't form {} groups", channels,
        groups);
}

}  // namespace wick::nn
