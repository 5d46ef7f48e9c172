#pragma once

#include <cmath>

#include <wick/core/tensor.h>

namespace wick::nn {

/// PyTorch's default for the weights and biases of convolutions and linear layers.
inline Tensor default_weights(const Shape& shape, int64_t fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return Tensor::empty(shape, {.layout = Layout::channels_last}).uniform_(-bound, bound).requires_grad_();
}

}  // namespace wick::nn
