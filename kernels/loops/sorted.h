#pragma once

#include <cstdint>

#include <wick/kernels/runtime/host_device.h>

namespace wick::kernels {

/// The first place at which a predicate fails, if it holds up to some place. Without one, `count`.
template <class Predicate>
WICK_HOST_DEVICE int64_t bisect(int64_t count, Predicate holds) {
  int64_t first = 0;
  // The number of rounds doesn't depend on the answers, so no branch does.
  for (; count > 1; count -= count >> 1) first += (count >> 1) * int64_t{holds(first + (count >> 1) - 1)};
  return count == 1 && holds(first) ? first + 1 : first;
}

/// Calls `body(place)` for each place at which ascending numbers have a value.
template <class Body>
WICK_HOST_DEVICE void for_each_equal(const int64_t* sorted, int64_t count, int64_t value, Body body) {
  for (int64_t place = bisect(count, [=](int64_t at) { return sorted[at] < value; });
       place < count && sorted[place] == value; ++place)
    body(place);
}

}  // namespace wick::kernels
