// Each direction visits a group twice: once for two sums, and once to write. The second visit finds the group
// in the cache or a GPU's registers, if it fits.
#pragma once

#include <cmath>

#include <wick/kernels/runtime/host_device.h>

namespace wick::kernels {

/// The sums of `a` and of `a * b`. Forward, both are an element's distance from an origin. Backward, `a` is a
/// gradient and `b` the standardized element.
template <class Real>
struct GroupSums {
  Real plain, weighted;

  WICK_HOST_DEVICE GroupSums operator+(GroupSums other) const {
    return {plain + other.plain, weighted + other.weighted};
  }
  WICK_HOST_DEVICE GroupSums operator*(Real factor) const { return {plain * factor, weighted * factor}; }

  /// Forward, once the sums have been divided by their count. It keeps NaN.
  WICK_HOST_DEVICE float variance() const {
    const Real difference = weighted - plain * plain;
    return difference < 0 ? 0 : static_cast<float>(difference);
  }
};

WICK_HOST_DEVICE float inverse_deviation_of(float variance, float eps) { return 1 / sqrtf(variance + eps); }

WICK_HOST_DEVICE float standardized(float x, float mean, float scale) { return (x - mean) * scale; }

/// The input's gradient, from the standardized element's and from the means of its group's GroupSums.
WICK_HOST_DEVICE float group_gradient(float gradient, float standard, float plain, float weighted,
                                      float scale) {
  return (gradient - plain - standard * weighted) * scale;
}

}  // namespace wick::kernels
