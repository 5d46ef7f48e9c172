#pragma once

#include <cmath>
#include <type_traits>

#include <wick/kernels/elementwise/elementwise.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/math.h>

namespace wick::kernels {

/// The number of an operand without memory, as a float or an int64_t.
template <class Number>
WICK_HOST_DEVICE Number number_of(const Map::Operand& operand) {
  if constexpr (std::is_integral_v<Number>) {
    return operand.whole;
  } else {
    return operand.real;
  }
}

/// A number in the type whose sums and products wrap around on overflow, as PyTorch's integers do.
template <class Number>
WICK_HOST_DEVICE Number wrapping(Number number) {
  return number;
}
WICK_HOST_DEVICE uint64_t wrapping(int64_t number) { return static_cast<uint64_t>(number); }

WICK_HOST_DEVICE float power(float base, float exponent) { return powf(base, exponent); }

/// It wraps around on overflow. A negative exponent gives the whole part of the result.
WICK_HOST_DEVICE int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square)
    result *= (bits & 1) != 0 ? square : 1;
  return static_cast<int64_t>(result);
}

/// Calls `each(function)` with an instruction's function of up to three Numbers. The choice is made once, and
/// `each` has the loop over elements.
template <class Number, class Each>
WICK_HOST_DEVICE void with_function(const Program& program, Instruction instruction, Each each) {
  // A formula with one of these is never run on integers.
  const auto floating = [&]([[maybe_unused]] auto function) {
    if constexpr (std::is_floating_point_v<Number>) each(function);
  };
  switch (instruction.op) {
    case Op::constant:
      return each(
          [value = static_cast<Number>(program.constants[instruction.arguments[0]])] { return value; });
    case Op::input:
    case Op::copy: return each([](Number a) { return a; });
    case Op::add: return each([](Number a, Number b) -> Number { return wrapping(a) + wrapping(b); });
    case Op::subtract: return each([](Number a, Number b) -> Number { return wrapping(a) - wrapping(b); });
    case Op::multiply: return each([](Number a, Number b) -> Number { return wrapping(a) * wrapping(b); });
    case Op::divide: return floating([](float a, float b) { return a / b; });
    case Op::pow: return each([](Wide<Number> a, Wide<Number> b) { return power(a, b); });
    // A NaN on either side comes through.
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
    case Op::maximum: return each([](Number a, Number b) { return a != a ? a : (a > b ? a : b); });
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
    case Op::minimum: return each([](Number a, Number b) { return a != a ? a : (a < b ? a : b); });
    case Op::equal: return each([](Number a, Number b) -> Number { return a == b ? 1 : 0; });
    case Op::less: return each([](Number a, Number b) -> Number { return a < b ? 1 : 0; });
    case Op::less_equal: return each([](Number a, Number b) -> Number { return a <= b ? 1 : 0; });
    case Op::where: return each([](Number condition, Number a, Number b) { return condition != 0 ? a : b; });
    case Op::abs: return each([](Number a) -> Number { return a <= 0 ? 0 - wrapping(a) : wrapping(a); });
    case Op::sign: return each([](Number a) -> Number { return a > 0 ? 1 : (a < 0 ? -1 : 0); });
    case Op::exp: return floating([](float a) { return exponential(a); });
    case Op::log: return floating([](float a) { return logarithm(a); });
    case Op::sqrt: return floating([](float a) { return sqrtf(a); });
    case Op::tanh: return floating([](float a) { return hyperbolic_tangent(a); });
    case Op::sigmoid: return floating([](float a) { return logistic(a); });
    case Op::erf: return floating([](float a) { return error_function(a); });
    case Op::log1p: return floating([](float a) { return logarithm_of_1_plus(a); });
    case Op::expm1: return floating([](float a) { return exponential_minus_1(a); });
    case Op::sin: return floating([](float a) { return sine(a); });
    case Op::cos: return floating([](float a) { return sine(a, 0.5); });
    case Op::floor: return floating([](float a) { return floorf(a); });
    case Op::round: return floating([](float a) { return rintf(a); });
    case Op::relu: return floating([](float a) { return a <= 0 ? 0 : a; });
    case Op::to_float16: return floating([](float a) { return convert<float>(convert<Float16>(a)); });
    case Op::to_bfloat16: return floating([](float a) { return convert<float>(convert<BFloat16>(a)); });
  }
}

/// How many arguments one of those functions takes.
template <class Function>
constexpr int kArity = std::is_invocable_v<Function>             ? 0
                       : std::is_invocable_v<Function, int>      ? 1
                       : std::is_invocable_v<Function, int, int> ? 2
                                                                 : 3;

/// The function of element `i` of as many of the three arrays as it takes.
template <class Function, class Array>
WICK_HOST_DEVICE auto call_on(Function function, const Array (&arguments)[3], int i) {
  if constexpr (kArity<Function> == 0) {
    return function();
  } else if constexpr (kArity<Function> == 1) {
    return function(arguments[0][i]);
  } else if constexpr (kArity<Function> == 2) {
    return function(arguments[0][i], arguments[1][i]);
  } else {
    return function(arguments[0][i], arguments[1][i], arguments[2][i]);
  }
}

}  // namespace wick::kernels
