// The mathematical functions of each element.
#include <cmath>

#include <wick/core/ops/elementwise.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>

namespace wick {
namespace {

// These stand outside Tensor's members, whose own names would hide the functions of Elements.
constexpr auto kAbs = [](Input x) { return abs(x); };
constexpr auto kSign = [](Input x) { return sign(x); };
constexpr auto kSquare = [](Input x) { return x * x; };
constexpr auto kCube = [](Input x) { return x * x * x; };
constexpr auto kSqrt = [](Input x) { return sqrt(x); };
constexpr auto kRsqrt = [](Input x) { return 1 / sqrt(x); };
constexpr auto kReciprocal = [](Input x) { return 1 / x; };
constexpr auto kExp = [](Input x) { return exp(x); };
constexpr auto kExpm1 = [](Input x) { return expm1(x); };
constexpr auto kLog = [](Input x) { return log(x); };
constexpr auto kLog1p = [](Input x) { return log1p(x); };
constexpr auto kSin = [](Input x) { return sin(x); };
constexpr auto kCos = [](Input x) { return cos(x); };
constexpr auto kTanh = [](Input x) { return tanh(x); };
constexpr auto kSigmoid = [](Input x) { return sigmoid(x); };
constexpr auto kErf = [](Input x) { return erf(x); };
constexpr auto kFloor = [](Input x) { return floor(x); };
constexpr auto kCeil = [](Input x) { return -floor(-x); };
constexpr auto kRound = [](Input x) { return round(x); };
constexpr auto kPow = [](Input x, Input y) { return pow(x, y); };

/// Whole numbers are rounded already, and stay whole.
Tensor rounded(const Formula& rounding, const Tensor& x) {
  return is_floating(x.dtype()) ? rounding(x) : x.clone();
}

}  // namespace

Tensor Tensor::abs() const { return formula("abs", kAbs)(*this); }
Tensor Tensor::sign() const { return formula("sign", kSign)(*this); }
Tensor Tensor::square() const { return formula("square", kSquare)(autocast_to_float(*this)); }
Tensor Tensor::sqrt() const { return formula("sqrt", kSqrt)(*this); }
Tensor Tensor::rsqrt() const { return formula("rsqrt", kRsqrt)(autocast_to_float(*this)); }
Tensor Tensor::reciprocal() const { return formula("reciprocal", kReciprocal)(autocast_to_float(*this)); }
Tensor Tensor::exp() const { return formula("exp", kExp)(autocast_to_float(*this)); }
Tensor Tensor::expm1() const { return formula("expm1", kExpm1)(autocast_to_float(*this)); }
Tensor Tensor::log() const { return formula("log", kLog)(autocast_to_float(*this)); }
Tensor Tensor::log1p() const { return formula("log1p", kLog1p)(autocast_to_float(*this)); }
Tensor Tensor::sin() const { return formula("sin", kSin)(*this); }
Tensor Tensor::cos() const { return formula("cos", kCos)(*this); }
Tensor Tensor::tanh() const { return formula("tanh", kTanh)(*this); }
Tensor Tensor::sigmoid() const { return formula("sigmoid", kSigmoid)(*this); }
Tensor Tensor::erf() const { return formula("erf", kErf)(*this); }
Tensor Tensor::floor() const { return rounded(formula("floor", kFloor), *this); }
Tensor Tensor::ceil() const { return rounded(formula("ceil", kCeil), *this); }
Tensor Tensor::round() const { return rounded(formula("round", kRound), *this); }

Tensor Tensor::pow(const Operand& exponent) const {
  const bool keeps_dtype = is_floating(dtype()) || exponent.number_type == DType::int64;
  if (!exponent.tensor.defined() && exponent.number == 2 && keeps_dtype) return square();
  if (!exponent.tensor.defined() && exponent.number == 3 && keeps_dtype)
    return formula("pow", kCube)(autocast_to_float(*this));
  if (!exponent.tensor.defined() && exponent.number == 0.5) return autocast_to_float(*this).sqrt();
  check(is_floating(dtype()) || exponent.whole >= 0,
        "pow: integers can't be raised to the negative power {}; convert them with to()", exponent.number);
  return formula("pow", kPow)(autocast_to_float(*this), exponent);
}

}  // namespace wick
