// Making masks, and choosing by them.
#include <cmath>

#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/promotion.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/element.h>

namespace wick {
namespace {

Tensor mask_of(const Formula& relation, Operands operands) {
  // The elements are compared as the dtype of their sum would hold them.
  const DType dtype = common_dtype(operands);
  for (Operand& operand : operands) {
    if (Tensor& tensor = operand.tensor; tensor.defined()) {
      if (is_floating(dtype) && tensor.dtype() != dtype) tensor = tensor.to(dtype);
    } else if (size_of(dtype) == 2) {
      const auto number = static_cast<float>(operand.number);
      operand = dtype == DType::float16 ? convert<float>(Float16(number)) : convert<float>(BFloat16(number));
    }
  }
  return apply_formula(relation, std::move(operands), DType::boolean).front();
}

template <class Relation>
Tensor compare(const char* name, const Tensor& left, const Operand& right, Relation relation) {
  return mask_of(formula(name, relation), {left, right});
}

bool are_masks(const Tensor& left, const Operand& right) {
  return left.dtype() == DType::boolean && right.tensor.defined() && right.tensor.dtype() == DType::boolean;
}

Tensor checked_mask(const char* name, const Tensor& mask) {
  check(size_of(mask.dtype()) == 1, "{}: the mask must be bool or uint8, but is {}; make one with ne(0)",
        name, mask.dtype());
  return mask.to(DType::boolean);
}

/// The number of the diagonal on which each element of a matrix lies.
Tensor diagonals(const char* name, const Tensor& matrices) {
  check(matrices.dim() >= 2, "{}: the tensor must have two dimensions or more, but is {}", name,
        matrices.shape());
  const TensorOptions whole{DType::int64, matrices.device()};
  return Tensor::arange(matrices.size(-1), whole) - Tensor::arange(matrices.size(-2), whole).unsqueeze(1);
}

}  // namespace

Tensor Tensor::logical_not() const { return eq(0); }
Tensor Tensor::isnan() const { return ne(*this); }

Tensor Tensor::eq(const Operand& other) const {
  return compare("eq", *this, other, [](Input a, Input b) { return a == b; });
}

Tensor Tensor::ne(const Operand& other) const {
  return compare("ne", *this, other, [](Input a, Input b) { return a != b; });
}

Tensor Tensor::lt(const Operand& other) const {
  return compare("lt", *this, other, [](Input a, Input b) { return a < b; });
}

Tensor Tensor::le(const Operand& other) const {
  return compare("le", *this, other, [](Input a, Input b) { return a <= b; });
}

Tensor Tensor::gt(const Operand& other) const {
  return compare("gt", *this, other, [](Input a, Input b) { return a > b; });
}

Tensor Tensor::ge(const Operand& other) const {
  return compare("ge", *this, other, [](Input a, Input b) { return a >= b; });
}

Tensor Tensor::logical_and(const Operand& other) const {
  if (are_masks(*this, other))
    return compare("logical_and", *this, other, [](Input a, Input b) { return minimum(a, b); });
  return compare("logical_and", *this, other, [](Input a, Input b) { return (a != 0) * (b != 0); });
}

Tensor Tensor::logical_or(const Operand& other) const {
  if (are_masks(*this, other))
    return compare("logical_or", *this, other, [](Input a, Input b) { return maximum(a, b); });
  return compare("logical_or", *this, other, [](Input a, Input b) { return 1 - (a == 0) * (b == 0); });
}

Tensor Tensor::isfinite() const {
  return compare("isfinite", *this, INFINITY, [](Input a, Input most) { return (a < most) * (-a < most); });
}

Tensor where(Tensor mask, Operand chosen, Operand other) {
  return apply_keeping_masks(
      formula("where", [](Input c, Input a, Input b) { return where(c, a, b); }),
      {checked_mask("where", std::exchange(mask, {})), std::move(chosen), std::move(other)});
}

Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  // The value is converted, so that the other elements never pass through its dtype.
  Operand converted = value;
  if (value.tensor.defined()) {
    converted = value.tensor.to(dtype());
  } else if (is_wider_kind(value.number_type, dtype())) {
    converted = full({}, value.number, {dtype(), device()});
  }
  const auto fill = [](Input x, Input filled, Input number) { return where(filled, number, x); };
  return apply_keeping_masks(formula("masked_fill", fill),
                             {*this, checked_mask("masked_fill", mask), converted});
}

Tensor Tensor::masked_select(const Tensor& mask) const {
  const Shape common = broadcast_shape("masked_select", shape(), mask.shape());
  const Tensor chosen = checked_mask("masked_select", mask).expand(common).flatten();
  const auto count = static_cast<int64_t>(chosen.sum().item());
  // The running count gives each chosen element its place. The others add nothing there.
  const Tensor places = (chosen.cumsum(0) - 1).clamp_min(0);
  const Tensor values = where(chosen, expand(common).flatten(), false);
  return zeros({count + 1}, options()).scatter_add(0, places, values).slice(0, 0, count);
}

Tensor Tensor::tril(int64_t diagonal) const {
  return where(diagonals("tril", *this).le(diagonal), *this, false);
}
Tensor Tensor::triu(int64_t diagonal) const {
  return where(diagonals("triu", *this).ge(diagonal), *this, false);
}

}  // namespace wick
