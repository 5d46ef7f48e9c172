#pragma once

#include <cmath>
#include <type_traits>

#include <wick/kernels/runtime/element.h>

namespace wick::kernels {

/// What an element of a mask adds to its score.
template <class T>
WICK_HOST_DEVICE float mask_term(T element) {
  if constexpr (std::is_integral_v<T>) {
    return element != 0 ? 0 : -INFINITY;
  } else {
    return convert<float>(element);
  }
}

/// What is taken off a query's scores so that their exponentials can't overflow. While the query has seen no
/// key, that is 0 rather than the largest score, since -∞ + ∞ would be NaN.
WICK_HOST_DEVICE float score_shift(float largest) { return largest == -INFINITY ? 0 : largest; }

/// What turns a query's exponentials into weights, given their sum. It is 0 if the query sees no key.
WICK_HOST_DEVICE float weight_factor(float sum) { return sum == 0 ? 0 : 1 / sum; }

}  // namespace wick::kernels
