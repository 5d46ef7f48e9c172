#pragma once

#include <bit>
#include <cstdint>

#include <wick/kernels/runtime/element.h>

namespace wick::kernels {

/// A number that orders elements as Sort::precedes() does. Integers are counted from `least`, and `flip` has
/// all bits set for a descending order.
template <class T>
WICK_HOST_DEVICE uint32_t rank_of(T element, int64_t least, uint32_t flip) {
  uint32_t rank = 0;
  if constexpr (std::is_integral_v<T>) {
    rank = static_cast<uint32_t>(element - least);
  } else {
    const float value = convert<float>(element) + 0.0F;  // That turns -0 into 0.
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t is_nan = (bits & INT32_MAX) > 0x7f800000U ? UINT32_MAX : 0;
    rank = (bits ^ (static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) | 1U << 31)) | is_nan;
  }
  return rank ^ flip;
}

}  // namespace wick::kernels
