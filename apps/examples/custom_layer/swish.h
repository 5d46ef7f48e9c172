#pragma once

#include <wick/wick.h>

/// x × sigmoid(beta × x), for a float32 x and a beta of one element.
wick::Tensor swish(const wick::Tensor& input, const wick::Tensor& beta);

/// The layer, which learns its beta.
class Swish final : public wick::nn::Module {
 public:
  wick::Tensor forward(wick::Tensor input) override { return swish(input, beta_); }
  std::string describe() const override { return "Swish"; }

 private:
  wick::Tensor beta_ = register_parameter("beta", wick::Tensor::ones({1}));
};
