// The modules whose weight is a matrix.
#include <wick/kernels/runtime/check.h>
#include <wick/layers/default_weights.h>
#include <wick/layers/layers.h>

namespace wick::nn {

Linear::Linear(int in_features, int out_features, const LinearOptions& options) {
  check(in_features > 0 && out_features > 0, "Linear: the features, {} and {}, must be positive", in_features,
        out_features);
  weight = default_weights({out_features, in_features}, in_features);
  bias = options.bias ? default_weights({out_features}, in_features) : Tensor();
}

std::string Linear::describe() const {
  return fmt::format("Linear({}, {}{})", weight.size(1), weight.size(0),
                     bias.defined() ? "" : ", bias=false");
}

Embedding::Embedding(int64_t count, int64_t features, std::optional<int64_t> padding)
    : padding_index_(padding) {
  const Tensor drawn = Tensor::randn({count, features});
  if (padding) drawn[*padding].zero_();
  weight = drawn.requires_grad_();
}

std::string Embedding::describe() const {
  return fmt::format("Embedding({}, {})", weight.size(0), weight.size(1));
}

}  // namespace wick::nn
