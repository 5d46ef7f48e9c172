#pragma once

// Explicit vectors, for CPU kernels that keep a block of values in registers.

#include <cstring>

#include <wick/kernels/runtime/host_device.h>
#include <wick/kernels/runtime/parallel.h>

// No vector is ever passed to a real call: whatever handles one is inlined into code for its instruction set.
#pragma GCC diagnostic ignored "-Wpsabi"
#define WICK_INLINE __attribute__((always_inline))
#define WICK_UNROLL _Pragma("GCC unroll 16")

namespace wick::kernels {

using Vector4 = float __attribute__((vector_size(16)));
using Vector8 = float __attribute__((vector_size(32)));
using Vector16 = float __attribute__((vector_size(64)));

template <class V>
constexpr int kLanes = sizeof(V) / sizeof(float);

/// A multiple of this is whole vectors on any CPU.
constexpr int kMostLanes = kLanes<Vector16>;

template <class V>
WICK_INLINE inline V load_vector(const float* from) {
  V vector;
  std::memcpy(&vector, from, sizeof(V));
  return vector;
}

template <class V>
WICK_INLINE inline void store_vector(float* to, const V& vector) {
  std::memcpy(to, &vector, sizeof(V));
}

/// Calls `body.template operator()<V>()` with this CPU's widest vector, compiled for its instructions. The
/// body captures by value, and is WICK_INLINE like all that it calls.
template <class Body>
void with_vectors(const Body& body) {
#ifdef __x86_64__
  if (cpu_isa() == Isa::avx512)
    return detail::with_avx512([body]() WICK_INLINE { body.template operator()<Vector16>(); });
  if (cpu_isa() == Isa::avx2)
    return detail::with_avx2([body]() WICK_INLINE { body.template operator()<Vector8>(); });
#endif
  detail::with_baseline([body]() WICK_INLINE { body.template operator()<Vector4>(); });
}

constexpr int kCacheLine = 64 / sizeof(float);

WICK_INLINE inline void prefetch(const float* address) { __builtin_prefetch(address, 0, 2); }

/// Draws memory that will soon be needed into L2, a part at a time, between stretches of arithmetic.
class Prefetcher {
 public:
  Prefetcher(const float* begin, const float* end, int64_t parts)
      : data_(begin), size_(end - begin), part_(round_up(ceil_div(size_, parts), kCacheLine)) {}

  WICK_INLINE void advance() {
    for (const int64_t end = std::min(size_, done_ + part_); done_ < end; done_ += kCacheLine)
      prefetch(data_ + done_);
  }

 private:
  const float* data_;
  int64_t size_, part_;
  int64_t done_ = 0;
};

}  // namespace wick::kernels
