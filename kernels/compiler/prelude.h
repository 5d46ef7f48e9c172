#pragma once

// NVRTC reads this ahead of every source, and no other compiler does. It has neither the standard library nor
// the toolkit's headers, so this declares what the embedded headers use of those, and of wick's host code.

using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using int32_t = int;
using int64_t = long;

namespace std {

template <class A, class B>
constexpr bool is_same_v = false;
template <class T>
constexpr bool is_same_v<T, T> = true;

template <class T, class... Others>
constexpr bool is_among = (is_same_v<T, Others> || ...);
template <class T>
constexpr bool is_floating_point_v = is_among<T, float, double>;
template <class T>
constexpr bool is_integral_v = is_among<T, bool, uint8_t, uint16_t, uint32_t, uint64_t, int32_t, int64_t>;

template <class Function, class... Arguments>
constexpr bool is_invocable_v = requires(Function function, Arguments... given) { function(given...); };

template <bool Condition, class A, class B>
struct conditional {
  using type = A;
};
template <class A, class B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool Condition, class A, class B>
using conditional_t = typename conditional<Condition, A, B>::type;

template <class T>
using make_unsigned_t = conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class To, class From>
To bit_cast(const From& value) {
  return __builtin_bit_cast(To, value);
}

using ::fabs;
using ::rint;

namespace numbers {
template <class T>
constexpr T pi_v = static_cast<T>(3.141592653589793238462643383279502884);
}

// Only functions for the host use these.
template <class T>
class vector;
template <class T>
class span;
template <class T>
T clamp(T value, T low, T high);
template <class T>
int bit_width(T value);

}  // namespace std

namespace wick {
struct GpuInfo {
  int multiprocessors;
};
const GpuInfo& gpu_info();
}  // namespace wick

// The 16-bit types, as their bits.

struct __half2_raw {
  uint16_t x, y;
};
using __nv_bfloat162_raw = __half2_raw;

inline uint16_t __half_as_ushort(uint16_t bits) { return bits; }
inline uint16_t __ushort_as_half(uint16_t bits) { return bits; }
inline uint16_t __bfloat16_as_ushort(uint16_t bits) { return bits; }

inline float __half2float(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

inline uint16_t __float2half_rn(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// The rest need sm_80.

inline __half2_raw __floats2half2_rn(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return {static_cast<uint16_t>(pair), static_cast<uint16_t>(pair >> 16)};
}

inline __nv_bfloat162_raw __floats2bfloat162_rn(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return {static_cast<uint16_t>(pair), static_cast<uint16_t>(pair >> 16)};
}

inline uint16_t __float2bfloat16_rn(float value) {
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
