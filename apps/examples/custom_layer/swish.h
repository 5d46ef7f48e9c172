#pragma once

#include <wick/wick.h>

/// x × sigmoid(beta × x), for a float32 x and a beta of one element.
wick::Tensor swish(const wick::Tensor& input, const wick::Tensor& beta);

/// The layer, which learns its beta.
struct Swish : wick::nn::Network<Swish> {
  wick::nn::Parameter beta = parameter("beta", wick::Tensor::ones({1}));

  wick::Tensor forward(const wick::Tensor& x) const { return swish(x, beta); }
};
