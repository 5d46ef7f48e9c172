// The operators that combine tensors element by element, and conversions.
#include <bit>
#include <cmath>

#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/functional.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

bool has_floats(const Call& c) { return is_floating(c.at(0).tensor.dtype()); }

/// A result of arithmetic in the first input's type. Floats are left alone, since autocast chooses their
/// width.
Tensor in_own_type(const Call& c, Tensor result) {
  return has_floats(c) ? std::move(result) : cast(result, c.type());
}

/// Calls a function with both inputs, of which one may be a number.
template <class Function>
Tensor arithmetic(const Call& c, Function function) {
  const bool starts_with_number = c.at(0).is_known && c.at(0).tensor.dim() == 0 && !c.at(1).is_known;
  return in_own_type(c, starts_with_number ? function(c.operand(0), c[1]) : function(c[0], c.operand(1)));
}

Tensor wide(const Call& c, size_t input) { return c[input].to(DType::int64); }

Tensor divide(Call& c) {
  if (has_floats(c)) return arithmetic(c, std::divides());
  return cast(divide_integers(wide(c, 0), wide(c, 1)).quotient, c.type());
}

Tensor remainder_of(Call& c) {
  const bool follows_dividend = c.get_flag("fmod");
  if (!has_floats(c)) {
    const auto division = follows_dividend ? divide_integers : divide_rounding_down;
    return division(wide(c, 0), wide(c, 1)).remainder.to(c[0].dtype());
  }

  // The quotient may have been rounded up to a whole number.
  const auto rest = [](Input x, Input y) {
    const Element left = abs(x) - floor(abs(x / y)) * abs(y);
    return where(abs(x) < abs(y), x, sign(x) * where(left < 0, left + abs(y), left));
  };
  const Tensor left = formula("fmod", rest)(c[0], c[1]);
  return follows_dividend ? left : where((left.sign() * c[1].sign()).lt(0), left + c[1], left);
}

Tensor raise(Call& c) {
  if (has_floats(c)) return c[0].pow(c.operand(1));
  // Whole powers are exact only in integers.
  const Tensor whole = wide(c, 1);
  const Tensor inexact = wide(c, 0).pow(c[1].to(DType::float32)).to(DType::int64);
  return cast(where(c[1].eq(whole), wide(c, 0).pow(whole), inexact), c.type());
}

Tensor combine_all(const Call& c, Tensor (*combine)(Tensor, Tensor)) {
  Tensor result = c[0];
  for (size_t input = 1; input < c.inputs.size(); ++input) result = combine(std::move(result), c[input]);
  return result;
}

Tensor sum_of_all(Call& c) {
  return combine_all(c, [](Tensor a, Tensor b) { return std::move(a) + std::move(b); });
}

Tensor choose(Call& c) {
  c.types = {c.type(1)};
  // Two numbers wouldn't tell the dtype.
  return where(c[0], c.at(2).is_known && c.type(1) != ElementType::float32 ? c[1] : c.operand(1),
               c.operand(2));
}

Tensor clip(Call& c) {
  const auto is_number = [&](size_t input, double number) {
    return c.has(input) && c.at(input).is_one_number() && c.at(input).read_float() == number;
  };
  if (has_floats(c) && is_number(1, 0) && is_number(2, 6)) return nn::relu6(c[0]);
  if (c.opset < 11) return c[0].clamp(c.get_float("min", -INFINITY), c.get_float("max", INFINITY));
  const Tensor raised = c.has(1) ? c[0].clamp_min(c.operand(1)) : c[0];
  return c.has(2) ? raised.clamp_max(c.operand(2)) : raised;
}

Tensor convert_to(Call& c, ElementType type) {
  c.types = {type};
  // Under autocast, a tensor's dtype may be narrower than its type.
  return c.type() == type && !has_floats(c) ? c[0] : cast(c[0], type);
}

/// Combines the inputs' bits. A negative number has those of its complement, which isn't negative, flipped.
Tensor bitwise(const Call& c, Tensor (*combine)(const Tensor&, const Tensor&)) {
  if (c.type() == ElementType::boolean) return combine(c[0], c[1]);
  const int digits = std::bit_width(static_cast<uint64_t>(traits_of(c.type()).most));
  const TensorOptions whole{DType::int64, c.device};
  const Tensor powers = Tensor::full({}, 2, whole).pow(Tensor::arange(digits, whole));
  const auto bits_of = [&](const Tensor& x) {
    const Tensor shifted = divide_rounding_down(x.unsqueeze(-1), powers).quotient;
    return modulo(shifted, 2).ne(0);
  };
  const Tensor a = wide(c, 0);
  const Tensor b = wide(c, 1);
  const Tensor low_bits = (combine(bits_of(a), bits_of(b)) * powers).sum(-1);
  return (low_bits + combine(a.lt(0), b.lt(0)) * traits_of(c.type()).least).to(c[0].dtype());
}

Tensor both(const Tensor& a, const Tensor& b) { return a.logical_and(b); }
Tensor any_of_two(const Tensor& a, const Tensor& b) { return a.logical_or(b); }
Tensor one_of_two(const Tensor& a, const Tensor& b) { return a.ne(b); }

/// A count that is negative, or as large as the type's bits, shifts all of them out.
Tensor shift_bits(Call& c) {
  const Tensor x = wide(c, 0);
  const Tensor count = where(c[1].lt(0), 64, wide(c, 1));
  // int64 holds no power of two above the 62nd.
  const auto power = [&](const Tensor& exponent) {
    return Tensor::full({}, 2, {DType::int64, c.device}).pow(exponent.clamp(0, 62));
  };
  if (c.get_choice("direction", {"LEFT", "RIGHT"}) == "RIGHT")
    return where(count.gt(62), 0 - x.lt(0), divide_rounding_down(x, power(count)).quotient).to(c[0].dtype());
  // The bits that stay are multiplied, and the one above them becomes the sign.
  const auto [above, staying] = divide_rounding_down(x, power(63 - count));
  const Tensor shifted = staying * power(count) + modulo(above, 2) * INT64_MIN;
  return cast(where(count.eq(0), x, where(count.gt(63), 0, shifted)), c.type());
}

}  // namespace

Operators arithmetic_operators() {
  return {
      {"Add", "tt", "", [](Call& c) { return arithmetic(c, std::plus()); }},
      {"Sub", "tt", "", [](Call& c) { return arithmetic(c, std::minus()); }},
      {"Mul", "tt", "", [](Call& c) { return arithmetic(c, std::multiplies()); }},
      {"Div", "tt", "", divide},
      {"Mod", "tt", "fmod", remainder_of},
      {"Pow", "tt", "", raise},
      {"Neg", "t", "", [](Call& c) { return in_own_type(c, -c[0]); }},
      {"Abs", "t", "", [](Call& c) { return in_own_type(c, c[0].abs()); }},
      {"Sum", "t*", "", sum_of_all},
      {"Mean", "t*", "", [](Call& c) { return sum_of_all(c) / c.inputs.size(); }},
      {"Max", "t*", "",
       [](Call& c) { return combine_all(c, [](Tensor a, Tensor b) { return maximum(a, b); }); }},
      {"Min", "t*", "",
       [](Call& c) { return combine_all(c, [](Tensor a, Tensor b) { return minimum(a, b); }); }},
      {"Clip", "tss", "min max", clip},
      {"Equal", "tt", "", [](Call& c) { return c[0].eq(c.operand(1)); }},
      {"Less", "tt", "", [](Call& c) { return c[0].lt(c.operand(1)); }},
      {"LessOrEqual", "tt", "", [](Call& c) { return c[0].le(c.operand(1)); }},
      {"Greater", "tt", "", [](Call& c) { return c[0].gt(c.operand(1)); }},
      {"GreaterOrEqual", "tt", "", [](Call& c) { return c[0].ge(c.operand(1)); }},
      {"Not", "t", "", [](Call& c) { return c[0].logical_not(); }},
      {"And", "tt", "", [](Call& c) { return both(c[0], c[1]); }},
      {"Or", "tt", "", [](Call& c) { return any_of_two(c[0], c[1]); }},
      {"Xor", "tt", "", [](Call& c) { return one_of_two(c[0], c[1]); }},
      {"Where", "ttt", "", choose},
      {"BitwiseAnd", "tt", "", [](Call& c) { return bitwise(c, both); }},
      {"BitwiseOr", "tt", "", [](Call& c) { return bitwise(c, any_of_two); }},
      {"BitwiseXor", "tt", "", [](Call& c) { return bitwise(c, one_of_two); }},
      {"BitwiseNot", "t", "", [](Call& c) { return cast(-1 - wide(c, 0), c.type()); }},
      {"BitShift", "tt", "direction", shift_bits},
      // The other attributes concern only floats of eight bits.
      {"Cast", "t", "to saturate round_mode",
       [](Call& c) { return convert_to(c, static_cast<ElementType>(c.get_int("to"))); }},
      {"CastLike", "tn", "saturate round_mode", [](Call& c) { return convert_to(c, c.type(1)); }},
  };
}

}  // namespace wick::onnx
