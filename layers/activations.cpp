// The modules of activations and dropout.
#include <wick/core/ops/arguments.h>
#include <wick/kernels/activation/traits.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>

namespace wick::nn {

Tensor ActivationLayer::forward(Tensor input) {
  return epilogue(std::move(input), {.activation = activation_, .negative_slope = negative_slope_});
}

std::string ActivationLayer::describe() const {
  const std::string name = kernels::traits_of(activation_).layer;
  return activation_ == Activation::leaky_relu ? fmt::format("{}({})", name, negative_slope_) : name;
}

DropLayer::DropLayer(const char* name, double probability) : name_(name), p_(probability) {
  check_probability(p);
}

std::string DropLayer::describe() const { return fmt::format("{}({})", name_, p); }

}  // namespace wick::nn
