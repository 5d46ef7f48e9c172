#pragma once

// The tables of layers/functional.h's operations. After changing one, run pytorch_results.py.

#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include <wick/layers/functional.h>
#include <wick/tests/support/operations.h>

namespace wick::test {

std::vector<Operation> product_operations();
std::vector<Operation> epilogue_operations();
std::vector<Operation> batch_norm_operations();
std::vector<Operation> loss_operations();
std::vector<Operation> sample_operations();
std::vector<Operation> target_operations();
std::vector<Operation> composed_operations();

inline Real activate(Activation activation, const Real& x) {
  const auto between = [](const Real& y, double low, double high) {
    return y.value() <= low ? low : (y.value() >= high ? high : y);
  };
  const auto tanh = [](const Real& y) {
    return y.chain(std::tanh(y.value()), std::pow(std::cosh(y.value()), -2));
  };
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return x.value() <= 0 ? 0 : x;
    case Activation::relu6: return between(x, 0, 6);
    case Activation::gelu: return x * 0.5 * (1 + erf(x / std::numbers::sqrt2));
    case Activation::gelu_tanh:
      return x * 0.5 * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::silu: return x / (1 + exp(0 - x));
    case Activation::sigmoid: return 1 / (1 + exp(0 - x));
    case Activation::tanh: return tanh(x);
    case Activation::leaky_relu: return x.value() > 0 ? x : x * kNegativeSlope;
    case Activation::hardswish: return x * between(x + 3, 0, 6) / 6;
    case Activation::hardsigmoid: return between(x + 3, 0, 6) / 6;
    case Activation::softplus: return log(1 + exp(x));
  }
  return x;
}

/// The activations that are neither clamps nor the exact GELU.
inline constexpr std::array kCurves{Activation::gelu_tanh,   Activation::silu,       Activation::sigmoid,
                                    Activation::tanh,        Activation::leaky_relu, Activation::hardswish,
                                    Activation::hardsigmoid, Activation::softplus};

/// A PyTorch expression with an activation applied to it.
inline std::string python(Activation activation, const std::string& argument) {
  constexpr std::array functions{
      "",          "F.relu", "F.relu6",      "F.gelu",      "gelu_tanh",   "F.silu",
      "F.sigmoid", "F.tanh", "F.leaky_relu", "F.hardswish", "hardsigmoid", "F.softplus"};
  return functions.at(static_cast<size_t>(activation)) + ("(" + argument + ")");
}

inline std::string python(nn::Size2 size) { return python_list(Shape{size.height, size.width}); }

/// x[0] holds the rows, x[1] the weight and x[2] the bias, which may be absent.
Array linear_reference(Arrays& x);

}  // namespace wick::test
