// The normalizations' modules.
#include <wick/core/ops/arguments.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>

namespace wick::nn {

BatchNorm::BatchNorm(int features, const BatchNormOptions& settings, int fewest_dims, int most_dims)
    : options(settings), fewest_dims_(fewest_dims), most_dims_(most_dims) {
  check(features > 0, "BatchNorm: the number of features must be positive, but is {}", features);
  register_parameter("weight", &BatchNorm::weight, options.affine ? Tensor::ones({features}) : Tensor());
  register_parameter("bias", &BatchNorm::bias, options.affine ? Tensor::zeros({features}) : Tensor());
  register_buffer("running_mean", &BatchNorm::running_mean, Tensor::zeros({features}));
  register_buffer("running_var", &BatchNorm::running_var, Tensor::ones({features}));
  register_buffer("num_batches_tracked", &BatchNorm::num_batches_tracked,
                  Tensor::zeros({}, {.dtype = DType::int64}));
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

SampleNorm::SampleNorm(std::string description, const Shape& sizes, const NormOptions& options)
    : eps(options.eps), description_(std::move(description)) {
  register_parameter("weight", &SampleNorm::weight, options.affine ? Tensor::ones(sizes) : Tensor());
  register_parameter("bias", &SampleNorm::bias, options.affine ? Tensor::zeros(sizes) : Tensor());
}

LayerNorm::LayerNorm(const Shape& sizes, const NormOptions& options)
    : SampleNorm(fmt::format("LayerNorm({})", to_string(sizes)), sizes, options), sizes_(sizes) {}

LayerNorm2d::LayerNorm2d(int channels, const NormOptions& options)
    : SampleNorm(fmt::format("LayerNorm2d({})", channels), {channels}, options) {}

Tensor LayerNorm2d::forward(Tensor input) {
  check_images("LayerNorm2d", input);
  return layer_norm(input.permute({0, 2, 3, 1}), {input.size(1)}, weight, bias, eps).permute({0, 3, 1, 2});
}

GroupNorm::GroupNorm(int groups, int channels, const NormOptions& options)
    : SampleNorm(fmt::format("GroupNorm({}, {})", groups, channels), {channels}, options), groups_(groups) {
  check(groups > 0 && channels % groups == 0, "GroupNorm: {} channels can't form {} groups", channels,
        groups);
}

}  // namespace wick::nn
