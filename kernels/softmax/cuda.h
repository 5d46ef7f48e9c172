#pragma once

#include <cfloat>
#include <numbers>

#include <wick/kernels/loops/cuda_rows.h>
#include <wick/kernels/softmax/formulas.h>

namespace wick::kernels {

/// e^x for an x that isn't positive, in two instructions where Decay takes eight. Its relative error grows to
/// about 1e-7 |x|, so it is for the terms of a sum, in which the largest count most, and for 16-bit results.
struct QuickDecay {
  __device__ float operator()(float x) const {
    x *= std::numbers::log2e_v<float>;
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
#else
    x = exp2f(x);
#endif
    return x;
  }
};

template <class T>
using DecayFor = std::conditional_t<sizeof(T) == 2, QuickDecay, Decay>;

/// Finds a row's Normalizer in one pass. The sum is of exponentials relative to the largest score so far, and
/// is scaled down whenever that grows (Milakov and Gimelshein, 2018).
class RunningNormalizer {
 public:
  template <int N>
  __device__ void add(const Pack<float, N>& scores) {
    float most = largest_;
    for (int i = 0; i < N; ++i) most = fmaxf(most, scores[i]);
    raise_to(most);
    for (int i = 0; i < N; ++i) sum_ += QuickDecay()(scores[i] - largest_);
  }

  /// Joins those of a team's members.
  template <class Team>
  __device__ Normalizer of_row(const Team& team) {
    raise_to(team.reduce(largest_, [](float a, float b) { return fmaxf(a, b); }));
    const float sum = team.reduce(sum_);
    return {largest_, sum, logf(sum)};
  }

 private:
  __device__ void raise_to(float most) {
    // Fused into the next addition, this product would leave a team's members with different last bits.
    sum_ = __fmul_rn(sum_, QuickDecay()(largest_ - most));
    largest_ = most;
  }

  float largest_ = -FLT_MAX;  ///< It is finite, so that scores of -∞ add nothing rather than NaN.
  float sum_ = 0;
};

}  // namespace wick::kernels
