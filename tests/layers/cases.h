#pragma once

// The tables of layers/functional.h's operations. After changing one, run pytorch_results.py.

#include <array>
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

inline Real activate(Activation activation, const Real& x) {
  if (activation == Activation::gelu) return x * 0.5 * (1 + erf(x / std::numbers::sqrt2));
  if (activation != Activation::none && x.value() <= 0) return 0;
  return activation == Activation::relu6 && x.value() >= 6 ? 6 : x;
}

/// A PyTorch expression with an activation applied to it.
inline std::string python(Activation activation, const std::string& argument) {
  constexpr std::array functions{"", "F.relu", "F.relu6", "F.gelu"};
  return functions.at(static_cast<size_t>(activation)) + ("(" + argument + ")");
}

inline std::string python(nn::Size2 size) { return python_list(Shape{size.height, size.width}); }

}  // namespace wick::test
