#pragma once

// Explicit vectors, for CPU kernels that keep a block of values in registers.

#include <cstring>
#include <utility>

#include <wick/kernels/runtime/host_device.h>
#include <wick/kernels/runtime/parallel.h>

// No vector is ever passed to a real call: whatever handles one is inlined into code for its instruction set.
#pragma GCC diagnostic ignored "-Wpsabi"
#define WICK_INLINE __attribute__((always_inline))

namespace wick::kernels {

using Vector4 = float __attribute__((vector_size(16)));
using Vector8 = float __attribute__((vector_size(32)));
using Vector16 = float __attribute__((vector_size(64)));

template <class V>
constexpr int kLanes = sizeof(V) / sizeof(float);  // NOLINT(bugprone-sizeof-expression): V may be float.

/// A multiple of this is whole vectors on any CPU.
constexpr int kMostLanes = kLanes<Vector16>;

/// How many registers there are for vectors of so many lanes. On ARM, Vector4 is one of NEON's.
constexpr int vector_registers([[maybe_unused]] int lanes) {
#ifdef __aarch64__
  return 32;
#else
  return lanes == kLanes<Vector16> ? 32 : 16;
#endif
}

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

/// Alternates the lanes of two vectors: those of their first halves, or with Half = 1 of their second.
template <int Half, class V>
WICK_INLINE inline V interleave(const V& a, const V& b) {
  constexpr int n = sizeof(V) / sizeof(a[0]);
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) WICK_INLINE {
    return __builtin_shufflevector(a, b, (Half * n / 2 + Lane / 2 + Lane % 2 * n)...);
  }(std::make_integer_sequence<int, n>());
}

/// Calls `body.template operator()<V>()` with this CPU's widest vector, compiled for its instructions. The
/// body captures by value, and is WICK_INLINE like all that it calls.
template <class Body>
void with_vectors(const Body& body) {
#ifdef __x86_64__
  if constexpr (is_compiled(Isa::avx512)) {
    if (cpu_isa() >= Isa::avx512)
      return detail::with_avx512([body]() WICK_INLINE { body.template operator()<Vector16>(); });
  }
  if constexpr (is_compiled(Isa::avx2)) {
    if (cpu_isa() == Isa::avx2)
      return detail::with_avx2([body]() WICK_INLINE { body.template operator()<Vector8>(); });
  }
#endif
  if constexpr (is_compiled(Isa::baseline))
    detail::with_baseline([body]() WICK_INLINE { body.template operator()<Vector4>(); });
}

/// The lanes of the vector that with_vectors() chooses.
inline int vector_lanes() {
  return cpu_isa() >= Isa::avx512 ? kLanes<Vector16>
         : cpu_isa() == Isa::avx2 ? kLanes<Vector8>
                                  : kLanes<Vector4>;
}

/// Covers `count` floats with calls of `body.template operator()<U>(offset)`. U is V, or narrower at the end.
template <class V, class Body>
WICK_INLINE inline void for_each_vector(int64_t count, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes<V> <= count; offset += kLanes<V>) body.template operator()<V>(offset);
  if constexpr (kLanes<V> > kLanes<Vector4>) {
    for (; offset + kLanes<Vector4> <= count; offset += kLanes<Vector4>)
      body.template operator()<Vector4>(offset);
  }
  for (; offset < count; ++offset) body.template operator()<float>(offset);
}

}  // namespace wick::kernels
