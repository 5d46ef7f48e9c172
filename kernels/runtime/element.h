#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include <bit>
#include <cstdint>
#include <type_traits>

#include <wick/kernels/runtime/dtype.h>
#include <wick/kernels/runtime/error.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick {

// The 16-bit types only store; arithmetic is in float. Both round to nearest even. The host's conversions
// have no branches, so that loops over them are vectorized.

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  WICK_HOST_DEVICE explicit BFloat16(float value) {
#ifdef __CUDA_ARCH__
    bits = __bfloat16_as_ushort(__float2bfloat16_rn(value));
#else
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = word + 0x7fffU + ((word >> 16) & 1U);
    bits = static_cast<uint16_t>((value != value ? 0x7fc00000U : rounded) >> 16);
#endif
  }
  WICK_HOST_DEVICE explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

struct Float16 {
  uint16_t bits;

  Float16() = default;
  WICK_HOST_DEVICE explicit Float16(float value) {
#ifdef __CUDA_ARCH__
    bits = __half_as_ushort(__float2half_rn(value));
#else
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t size = word & 0x7fffffffU;
    // Floats next to 0.5 are 2^-24 apart, as subnormal halves are, so the addition does their rounding.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3f000000U;
    const uint32_t normal = (size - kRebias + 0xfffU + ((size >> 13) & 1U)) >> 13;
    const uint32_t finite = size < 0x38800000U ? subnormal : normal;
    const uint32_t beyond = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
    bits = static_cast<uint16_t>(((word >> 16) & 0x8000U) | (size < 0x47800000U ? finite : beyond));
#endif
  }
  WICK_HOST_DEVICE explicit operator float() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    const uint32_t size = bits & 0x7fffU;
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F);
    const uint32_t normal = (size << 13) + (size < 0x7c00U ? kRebias : 2 * kRebias);
    return std::bit_cast<float>(((bits & 0x8000U) << 16) | (size < 0x400U ? subnormal : normal));
#endif
  }

 private:
  static constexpr uint32_t kRebias = (127U - 15U) << 23;  // Between the two formats' exponents.
};

/// The type in which arithmetic on elements of type T is done.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, float>;

/// A float, a double or an int64_t as the type in which arithmetic on T is done. A number that int64 can't
/// hold becomes its lowest value, as x86 makes it. ARM would make a NaN 0, which would then pass for an index
/// or a label.
template <class T, class Number>
WICK_HOST_DEVICE Wide<T> to_wide(Number number) {
#if defined(__aarch64__) && !defined(__CUDACC__)
  if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Number>)
    number = number > -0x1p63F && number < 0x1p63F ? number : -0x1p63F;
#endif
  return static_cast<Wide<T>>(number);
}

/// Converts between any two element types, as PyTorch's `to` does.
template <class To, class From>
WICK_HOST_DEVICE To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (sizeof(From) == 1 &&
                       !std::is_integral_v<To>) {  // Vectors convert only 32-bit integers.
    return static_cast<To>(static_cast<float>(int32_t{value}));
  } else if constexpr (sizeof(To) == 1 && !std::is_integral_v<From>) {
    const auto real = static_cast<float>(value);
    return static_cast<To>(static_cast<int32_t>(real > -0x1p31F && real < 0x1p31F ? real : 0));
  } else {
    return static_cast<To>(to_wide<To>(static_cast<Wide<From>>(value)));
  }
}

/// Calls `body.template operator()<T>()` with the element type of a dtype. Kernels see a bool as a
/// byte, and their callers keep it 0 or 1.
template <class Body>
decltype(auto) with_type(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::float32: return body.template operator()<float>();
    case DType::float16: return body.template operator()<Float16>();
    case DType::bfloat16: return body.template operator()<BFloat16>();
    case DType::int64: return body.template operator()<int64_t>();
    case DType::uint8:
    case DType::boolean: return body.template operator()<uint8_t>();
  }
  __builtin_unreachable();
}

/// The same for a floating dtype. It throws for any other.
template <class Body>
decltype(auto) with_floating_type(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::float32: return body.template operator()<float>();
    case DType::float16: return body.template operator()<Float16>();
    case DType::bfloat16: return body.template operator()<BFloat16>();
    case DType::int64:
    case DType::uint8:
    case DType::boolean: break;
  }
  throw Error("this operation needs float32, float16 or bfloat16 elements");
}

}  // namespace wick
