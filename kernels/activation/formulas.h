#pragma once

#include <wick/kernels/activation/traits.h>
#include <wick/kernels/runtime/math.h>

#ifdef __CUDACC__
#define WICK_OUT_OF_LINE __host__ __device__ __noinline__
#else
#define WICK_OUT_OF_LINE
#endif

namespace wick::kernels {

/// An activation's value and slope at one input. The compiler drops whichever isn't used.
struct CurvePoint {
  float value, slope;

  // With these, a point stands in for an activation at its own input.
  WICK_HOST_DEVICE float operator()(float /*x*/) const { return value; }
  WICK_HOST_DEVICE float chain(float gradient, float /*x*/) const {
    return slope == 0 ? 0 : gradient * slope;
  }
};

/// x × gate(x), given the gate's value and slope.
WICK_HOST_DEVICE CurvePoint gated(float x, CurvePoint gate) {
  return {x * gate.value, gate.value + x * gate.slope};
}

template <class Exponential>
WICK_HOST_DEVICE CurvePoint sigmoid_at(float x, Exponential decay) {
  // Written so, the slope keeps its digits where the value is near 1.
  const float tail = decay(-std::fabs(x));
  const float larger = reciprocal(1 + tail);
  return {x < 0 ? tail * larger : larger, tail * larger * larger};
}

WICK_HOST_DEVICE CurvePoint hardsigmoid_at(float x) {
  return {at_most(at_least(x + 3, 0), 6) * (1.0F / 6), std::fabs(x) < 3 ? 1.0F / 6 : 0};
}

/// The formulas of the activations that aren't clamps. Each calls `decay` at most once.
template <class Exponential = Decay>
WICK_HOST_DEVICE CurvePoint curve_at(Activation activation, float negative_slope, float x,
                                     Exponential decay = {}) {
  switch (activation) {
    case Activation::gelu: {
      const float density = normal_density(x, decay);
      return gated(x, {normal_cdf(x, density), density});
    }
    case Activation::gelu_tanh: {
      // (1 + tanh(u)) / 2 is the sigmoid of 2u.
      constexpr float linear = 1.595769122F;
      constexpr float cubic = linear * 0.044715F;
      const CurvePoint gate = sigmoid_at(x * (linear + cubic * x * x), decay);
      return gated(x, {gate.value, gate.slope * (linear + 3 * cubic * x * x)});
    }
    case Activation::silu: return gated(x, sigmoid_at(x, decay));
    case Activation::sigmoid: return sigmoid_at(x, decay);
    case Activation::tanh: {
      const float y = hyperbolic_tangent(x);
      return {y, 1 - y * y};
    }
    case Activation::leaky_relu: return {x > 0 ? x : x * negative_slope, x > 0 ? 1 : negative_slope};
    case Activation::hardswish:
      return {x * hardsigmoid_at(x).value, x <= -3 ? 0 : (x < 3 ? x * (1.0F / 3) + 0.5F : 1)};
    case Activation::hardsigmoid: return hardsigmoid_at(x);
    case Activation::softplus: return {x > 20 ? x : logarithm_of_1_plus(exponential(x)), logistic(x)};
    case Activation::none:
    case Activation::relu:
    case Activation::relu6: break;
  }
  return {x, 1};
}

/// Any activation that is a clamp, and its derivative, without a branch.
class Clamp {
 public:
  WICK_HOST_DEVICE explicit Clamp(Activation activation, float /*negative_slope*/ = 0)
      : low_(bound_of<&ActivationTraits::low>(activation)),
        high_(bound_of<&ActivationTraits::high>(activation)) {}

  WICK_HOST_DEVICE float operator()(float x) const {
    x = x < low_ ? low_ : x;
    return x > high_ ? high_ : x;
  }

  /// The input's gradient, given the output's. `x` is the input, or the output if the slope can be read
  /// there.
  WICK_HOST_DEVICE float chain(float gradient, float x) const {
    gradient = x <= low_ ? 0 : gradient;
    return x >= high_ ? 0 : gradient;
  }

  WICK_HOST_DEVICE CurvePoint at(float x) const { return {(*this)(x), chain(1, x)}; }

 protected:
  float low_, high_;
};

/// Any activation's value and slope. On a GPU one copy of all the formulas serves a whole kernel, rather than
/// one for each element of an unrolled loop.
WICK_OUT_OF_LINE inline CurvePoint activation_at(Activation activation, float negative_slope, float x) {
  return is_clamp(activation) ? Clamp(activation).at(x) : curve_at(activation, negative_slope, x);
}

}  // namespace wick::kernels
