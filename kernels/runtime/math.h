#pragma once

// Functions for formulas that both back ends call. A GPU has them in hardware or in its math library. The C
// library's would keep a CPU loop from being vectorized, so the host gets polynomials without branches.
//
// The simulator runs only the host's side of a branch on __CUDA_ARCH__. So the GPU's side is never more than
// one call or one instruction on the function's own arguments, as a test checks.

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include <wick/kernels/runtime/host_device.h>

namespace wick::kernels {

/// The larger and the smaller of x and a bound that is a number. Unlike fmaxf and fminf, they keep a NaN.
WICK_HOST_DEVICE float at_least(float x, float bound) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(bound));
#else
  x = x < bound ? bound : x;
#endif
  return x;
}

WICK_HOST_DEVICE float at_most(float x, float bound) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(bound));
#else
  x = x > bound ? bound : x;
#endif
  return x;
}

/// 1 / x for an x of at least 1, to a unit in the last place. A GPU's exact division would be a subroutine.
WICK_HOST_DEVICE float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
#else
  x = 1 / x;
#endif
  return x;
}

/// e^x as 2^n times a factor near 1.
struct PowerOfTwo {
  WICK_HOST_DEVICE explicit PowerOfTwo(float x) {
    constexpr float integers_only = 0x1.8p23F + 254;  // Adding it rounds, and leaves n + 254 in the low bits.
    const float shifted = x * 1.44269504F + integers_only;
    const float n = shifted - integers_only;
    const float r = x - n * 0.693359375F + n * 2.12194440e-4F;  // ln 2 in two parts, the first product exact.
    // Of the polynomials that start as Taylor's does, this has the least relative error there: 3e-9.
    const float tail = 0.0416683879F + r * (0.00836871534F + r * 0.00138146022F);
    factor = 1 + r * (1 + r * (0.499999934F + r * (0.166665206F + r * tail)));
    biased = std::bit_cast<uint32_t>(shifted);
  }

  float factor;
  uint32_t biased;  ///< Its low ten bits are n + 254, which is twice a float's bias.
};

/// e^x, to about two units in the last place.
WICK_HOST_DEVICE float exponential(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  // Beyond these bounds the result is 0 or infinity anyway; NaN passes through them. Given constants in place
  // of copysign, GCC would carry a case for each bound through the whole formula.
  const auto [factor, biased] = PowerOfTwo(std::fabs(x) > 104 ? std::copysign(104.0F, x) : x);
  // 2^n in two factors, since it may lie just outside float's range.
  return factor * std::bit_cast<float>((biased / 2) << 23) *
         std::bit_cast<float>((biased - biased / 2) << 23);
#endif
}

/// The same for an x that isn't positive, in fewer steps. On the host a subnormal result is 0.
struct Decay {
  WICK_HOST_DEVICE float operator()(float x) const {
#ifdef __CUDA_ARCH__
    return expf(x);
#else
    const auto [factor, biased] = PowerOfTwo(x);
    return x < -87.33F ? 0 : factor * std::bit_cast<float>((biased - 127) << 23);
#endif
  }
};

/// ln(x), to about two units in the last place.
WICK_HOST_DEVICE float logarithm(float x) {
#ifdef __CUDA_ARCH__
  return logf(x);
#else
  // x = 2^n m, with m between the roots of 1/2 and 2. Then ln m = 2 atanh(s), where s = (m - 1) / (m + 1).
  const bool subnormal = x < 0x1p-126F;
  const uint32_t bits = std::bit_cast<uint32_t>(subnormal ? x * 0x1p24F : x) - 0x3f3504f3U;
  const auto n = static_cast<float>((static_cast<int32_t>(bits) >> 23) - (subnormal ? 24 : 0));
  const float f = std::bit_cast<float>((bits & 0x7fffffU) + 0x3f3504f3U) - 1;
  const float s = f / (2 + f);
  const float z = s * s;
  const float tail = z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7 + z * (2.0F / 9))));
  const float finite = n * 0.693359375F + (f - s * (f - tail) - n * 2.12194440e-4F);
  const float unusual = x == 0 ? -INFINITY : (x < 0 ? NAN : x);
  return x > 0 && x < INFINITY ? finite : unusual;
#endif
}

/// ln(1 + x), exact to a few units in the last place even near 0.
WICK_HOST_DEVICE float logarithm_of_1_plus(float x) {
#ifdef __CUDA_ARCH__
  return log1pf(x);
#else
  // The second term puts back what the sum rounded away.
  const float sum = 1 + x;
  return logarithm(sum) + (sum > 0 && sum < INFINITY ? (x - (sum - 1)) / sum : 0);
#endif
}

/// e^x - 1, likewise.
WICK_HOST_DEVICE float exponential_minus_1(float x) {
#ifdef __CUDA_ARCH__
  return expm1f(x);
#else
  const float tail = 1.0F / 120 + x * (1.0F / 720 + x * (1.0F / 5040 + x * (1.0F / 40320)));
  const float series = x + x * x * (0.5F + x * (1.0F / 6 + x * (1.0F / 24 + x * tail)));
  return std::fabs(x) < 0.5F ? series : exponential(x) - 1;
#endif
}

WICK_HOST_DEVICE float logistic(float x) { return 1 / (1 + exponential(-x)); }

/// sin(π x), for a float or a double.
template <class Real>
WICK_HOST_DEVICE float sine_of_half_turns(Real x) {
  const Real whole = std::rint(x);
  const Real sign = whole == 2 * std::rint(whole / 2) ? 1 : -1;
  const auto angle = static_cast<float>((x - whole) * sign * std::numbers::pi_v<Real>);
  const float s = angle * angle;
  const float tail = -1.0F / 5040 + s * (1.0F / 362880 + s * (-1.0F / 39916800 + s * (1.0F / 6227020800.0F)));
  return angle + angle * s * (-1.0F / 6 + s * (1.0F / 120 + s * tail));
}

/// sin(x + phase × π), for any x. A GPU's own sinf() would keep a table in local memory.
WICK_HOST_DEVICE float sine(float x, double phase = 0) {
  // Each of these parts of 1 / π has 29 bits, so its product with a float is exact, and so is taking whole
  // turns off it.
  constexpr double parts[] = {0xa2f9836p-29,   0x1c9c882ap-58,  0xa7f09d5p-87,
                              0x1e8fa9a6p-116, 0x1dc0db62p-145, 0x12b32788p-174};
  double half_turns = phase;
  WICK_UNROLL
  for (const double part : parts) half_turns += x * part - 2 * rint(x * part / 2);
  return sine_of_half_turns(half_turns);
}

/// tanh(x), to a few units in the last place.
WICK_HOST_DEVICE float hyperbolic_tangent(float x) {
#ifdef __CUDA_ARCH__
  return tanhf(x);
#else
  // Near 0 the quotient would cancel, so Taylor's series serves there.
  const float s = x * x;
  const float tail = -17.0F / 315 + s * (62.0F / 2835 + s * (-1382.0F / 155925));
  const float series = x * (1 + s * (-1.0F / 3 + s * (2.0F / 15 + s * tail)));
  const float quotient = 1 - 2 / (exponential(2 * std::fabs(x)) + 1);
  return s < 0.14F ? series : std::copysign(quotient, x);
#endif
}

/// The standard normal distribution's density.
template <class Exponential = Decay>
WICK_HOST_DEVICE float normal_density(float x, Exponential decay = {}) {
  return 0.398942280F * decay(-0.5F * x * x);
}

/// The standard normal distribution's cumulative probability, to about 1e-7, given its density there.
WICK_HOST_DEVICE float normal_cdf(float x, float density) {
  // Abramowitz and Stegun, 26.2.17.
  const float t = reciprocal(1 + 0.2316419F * std::fabs(x));
  const float series =
      t * (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  const float tail = density * series;
  return x < 0 ? tail : 1 - tail;
}

/// erf(x), to a few units in the last place.
WICK_HOST_DEVICE float error_function(float x) {
#ifdef __CUDA_ARCH__
  return erff(x);
#else
  const float s = x * x;
  const float tail =
      1.0F / 216 + s * (-1.0F / 1320 + s * (1.0F / 9360 + s * (-1.0F / 75600 + s * (1.0F / 685440))));
  const float series = 1.128379167F * x * (1 + s * (-1.0F / 3 + s * (0.1F + s * (-1.0F / 42 + s * tail))));
  const float below = -std::numbers::sqrt2_v<float> * std::fabs(x);
  return s < 0.81F ? series : std::copysign(1 - 2 * normal_cdf(below, normal_density(below)), x);
#endif
}

}  // namespace wick::kernels
