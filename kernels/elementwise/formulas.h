#pragma once

#include <cmath>
#include <type_traits>

#include <wick/kernels/elementwise/elementwise.h>
#include <wick/kernels/runtime/math.h>

namespace wick::kernels {

/// An operand's constant as a float or an int64_t.
template <class Number>
WICK_HOST_DEVICE Number constant_of(const Operand& operand) {
  if constexpr (std::is_integral_v<Number>) {
    return operand.whole;
  } else {
    return operand.real;
  }
}

/// Replaces each of `count` left operands with the formula's result. The choice is outside the loops.
template <class Number>
WICK_HOST_DEVICE void apply(Formula formula, Number* left, const Number* right, int count) {
  const auto each = [&](auto result) {
    for (int i = 0; i < count; ++i) left[i] = static_cast<Number>(result(left[i], right[i]));
  };
  if (formula == Formula::add) each([](Number a, Number b) { return a + b; });
  if (formula == Formula::subtract) each([](Number a, Number b) { return a - b; });
  if (formula == Formula::multiply) each([](Number a, Number b) { return a * b; });
  if (formula == Formula::equal) each([](Number a, Number b) { return a == b ? 1 : 0; });
  if (formula == Formula::abs) each([](Number a, Number) { return a <= 0 ? 0 - a : a; });
  if constexpr (std::is_floating_point_v<Number>) {
    if (formula == Formula::divide) each([](float a, float b) { return a / b; });
    if (formula == Formula::sign) each([](float a, float) { return a > 0 ? 1 : (a < 0 ? -1 : 0); });
    if (formula == Formula::exp) each([](float a, float) { return exponential(a); });
    if (formula == Formula::log) each([](float a, float) { return logf(a); });
    if (formula == Formula::sqrt) each([](float a, float) { return sqrtf(a); });
  }
}

}  // namespace wick::kernels
