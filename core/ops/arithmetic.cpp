// Arithmetic, element by element. Each operation is a formula.
#include <wick/core/ops/elementwise.h>

namespace wick {
namespace {

Tensor add(const Operand& left, const Operand& right) {
  return apply_keeping_masks(addition_formula(), {left, right});
}
Tensor subtract(const Operand& left, const Operand& right) {
  return formula("subtract", [](Input a, Input b) { return a - b; })(left, right);
}
Tensor multiply(const Operand& left, const Operand& right) {
  return apply_keeping_masks(formula("multiply", [](Input a, Input b) { return a * b; }), {left, right});
}
Tensor divide(const Operand& left, const Operand& right) {
  return formula("divide", [](Input a, Input b) { return a / b; })(left, right);
}

}  // namespace

const Formula& addition_formula() {
  return formula("add", [](Input a, Input b) { return a + b; });
}

Tensor operator+(const Tensor& left, const Tensor& right) { return add(left, right); }
Tensor operator-(const Tensor& left, const Tensor& right) { return subtract(left, right); }
Tensor operator*(const Tensor& left, const Tensor& right) { return multiply(left, right); }
Tensor operator/(const Tensor& left, const Tensor& right) { return divide(left, right); }
Tensor operator+(const Tensor& left, const Operand& right) { return add(left, right); }
Tensor operator-(const Tensor& left, const Operand& right) { return subtract(left, right); }
Tensor operator*(const Tensor& left, const Operand& right) { return multiply(left, right); }
Tensor operator/(const Tensor& left, const Operand& right) { return divide(left, right); }
Tensor operator+(const Operand& left, const Tensor& right) { return add(left, right); }
Tensor operator-(const Operand& left, const Tensor& right) { return subtract(left, right); }
Tensor operator*(const Operand& left, const Tensor& right) { return multiply(left, right); }
Tensor operator/(const Operand& left, const Tensor& right) { return divide(left, right); }
Tensor operator-(const Tensor& tensor) { return multiply(tensor, -1); }

Tensor maximum(const Operand& left, const Operand& right) {
  return apply_keeping_masks(formula("maximum", [](Input a, Input b) { return maximum(a, b); }),
                             {left, right});
}

Tensor minimum(const Operand& left, const Operand& right) {
  return apply_keeping_masks(formula("minimum", [](Input a, Input b) { return minimum(a, b); }),
                             {left, right});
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
