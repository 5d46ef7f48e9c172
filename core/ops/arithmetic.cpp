// Arithmetic, element by element. Each operation is a formula.
#include <wick/core/ops/elementwise.h>

namespace wick {
namespace {

/// Moves operands into a list. A temporary among them then has no other handle, and can be fused away.
Operands pair_of(Operand left, Operand right) {
  Operands operands;
  operands.reserve(2);
  operands.push_back(std::move(left));
  operands.push_back(std::move(right));
  return operands;
}

Tensor add(Operands operands) { return apply_keeping_masks(addition_formula(), std::move(operands)); }
Tensor subtract(Operands operands) {
  return std::move(
      formula("subtract", [](Input a, Input b) { return a - b; }).results(std::move(operands))[0]);
}
Tensor multiply(Operands operands) {
  return apply_keeping_masks(formula("multiply", [](Input a, Input b) { return a * b; }),
                             std::move(operands));
}
Tensor divide(Operands operands) {
  return std::move(formula("divide", [](Input a, Input b) { return a / b; }).results(std::move(operands))[0]);
}

}  // namespace

const Formula& addition_formula() {
  return formula("add", [](Input a, Input b) { return a + b; });
}

Tensor operator+(Tensor left, Tensor right) { return add(pair_of(std::move(left), std::move(right))); }
Tensor operator-(Tensor left, Tensor right) { return subtract(pair_of(std::move(left), std::move(right))); }
Tensor operator*(Tensor left, Tensor right) { return multiply(pair_of(std::move(left), std::move(right))); }
Tensor operator/(Tensor left, Tensor right) { return divide(pair_of(std::move(left), std::move(right))); }
Tensor operator+(Tensor left, Operand right) { return add(pair_of(std::move(left), std::move(right))); }
Tensor operator-(Tensor left, Operand right) { return subtract(pair_of(std::move(left), std::move(right))); }
Tensor operator*(Tensor left, Operand right) { return multiply(pair_of(std::move(left), std::move(right))); }
Tensor operator/(Tensor left, Operand right) { return divide(pair_of(std::move(left), std::move(right))); }
Tensor operator+(Operand left, Tensor right) { return add(pair_of(std::move(left), std::move(right))); }
Tensor operator-(Operand left, Tensor right) { return subtract(pair_of(std::move(left), std::move(right))); }
Tensor operator*(Operand left, Tensor right) { return multiply(pair_of(std::move(left), std::move(right))); }
Tensor operator/(Operand left, Tensor right) { return divide(pair_of(std::move(left), std::move(right))); }
Tensor operator-(Tensor tensor) { return multiply(pair_of(std::move(tensor), -1)); }

Tensor maximum(Operand left, Operand right) {
  return apply_keeping_masks(formula("maximum", [](Input a, Input b) { return maximum(a, b); }),
                             pair_of(std::move(left), std::move(right)));
}

Tensor minimum(Operand left, Operand right) {
  return apply_keeping_masks(formula("minimum", [](Input a, Input b) { return minimum(a, b); }),
                             pair_of(std::move(left), std::move(right)));
}

Tensor Tensor::lerp(const Operand& end, const Operand& weight) const {
  return formula("lerp", [](Input a, Input b, Input w) { return between(a, b, w); })(*this, end, weight);
}

Tensor Tensor::clamp(const Operand& low, const Operand& high) const {
  return formula("clamp", [](Input x, Input a, Input b) { return at_most(at_least(x, a), b); })(*this, low,
                                                                                                high);
}

Tensor Tensor::clamp_min(const Operand& low) const {
  return apply_keeping_masks(formula("clamp_min", [](Input x, Input a) { return at_least(x, a); }),
                             {*this, low});
}

Tensor Tensor::clamp_max(const Operand& high) const {
  return apply_keeping_masks(formula("clamp_max", [](Input x, Input b) { return at_most(x, b); }),
                             {*this, high});
}

}  // namespace wick
