#include <algorithm>
#include <limits>

#include <wick/core/ops/elementwise.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

template <class Integer>
constexpr TypeTraits integer_type(ElementType type, const char* name, const char* stored_name) {
  return {type,
          name,
          stored_name,
          type == ElementType::uint8 ? DType::uint8 : DType::int64,
          std::numeric_limits<Integer>::min(),
          std::numeric_limits<Integer>::max()};
}

constexpr TypeTraits kTypes[] = {
    {ElementType::float32, "float32", "F32", DType::float32},
    {ElementType::float16, "float16", "F16", DType::float16},
    {ElementType::bfloat16, "bfloat16", "BF16", DType::bfloat16},
    {ElementType::boolean, "bool", "BOOL", DType::boolean, 0, 1},
    integer_type<int64_t>(ElementType::int64, "int64", "I64"),
    integer_type<int32_t>(ElementType::int32, "int32", "I32"),
    integer_type<int16_t>(ElementType::int16, "int16", "I16"),
    integer_type<int8_t>(ElementType::int8, "int8", "I8"),
    integer_type<uint32_t>(ElementType::uint32, "uint32", "U32"),
    integer_type<uint16_t>(ElementType::uint16, "uint16", "U16"),
    integer_type<uint8_t>(ElementType::uint8, "uint8", "U8"),
};

}  // namespace

const TypeTraits* find_type(ElementType type) {
  const auto* found = std::ranges::find(kTypes, type, &TypeTraits::type);
  return found == std::end(kTypes) ? nullptr : found;
}

const TypeTraits& traits_of(ElementType type) {
  const TypeTraits* found = find_type(type);
  if (found == nullptr) fail("wick doesn't support the type {}", name_of(type));
  return *found;
}

const TypeTraits& traits_named(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &TypeTraits::name);
  check(found != std::end(kTypes), "wick doesn't support the type {}", name);
  return *found;
}

std::string name_of(ElementType type) {
  if (const TypeTraits* found = find_type(type)) return found->name;
  constexpr std::pair<int, const char*> others[] = {{0, "sequence, map or optional"},
                                                    {8, "string"},
                                                    {11, "float64"},
                                                    {13, "uint64"},
                                                    {14, "complex64"},
                                                    {15, "complex128"},
                                                    {17, "float8e4m3fn"},
                                                    {18, "float8e4m3fnuz"},
                                                    {19, "float8e5m2"},
                                                    {20, "float8e5m2fnuz"},
                                                    {21, "uint4"},
                                                    {22, "int4"},
                                                    {23, "float4e2m1"},
                                                    {24, "float8e8m0"},
                                                    {25, "uint2"},
                                                    {26, "int2"},
                                                    {27, "float6e2m3"},
                                                    {28, "float6e3m2"}};
  const auto number = static_cast<int>(type);
  const auto* other = std::ranges::find(others, number, &std::pair<int, const char*>::first);
  return other == std::end(others) ? fmt::format("number {}", number) : other->second;
}

// Formulas divide only in float32. So each round takes away a slightly low estimate of the quotient, which
// leaves a millionth of it, and the last divisor is taken away by a comparison.
Division divide_integers(const Tensor& dividend, const Tensor& divisor) {
  const auto estimate = [](Input a, Input b) { return where(b == 0, 0, a / b * (1 - 0x1p-21)); };
  const auto last = [](Input a, Input b) { return (abs(a) >= abs(b)) * sign(a) * sign(b); };
  Tensor quotient;
  Tensor remainder = dividend;
  for (int round = 0; round < 5; ++round) {
    const Tensor part = round < 4 ? formula("divide", estimate)(remainder, divisor).to(DType::int64)
                                  : formula("divide", last)(remainder, divisor);
    quotient = round == 0 ? part : quotient + part;
    remainder = remainder - part * divisor;
  }
  return {quotient, remainder};
}

Division divide_rounding_down(const Tensor& dividend, const Tensor& divisor) {
  const auto [quotient, remainder] = divide_integers(dividend, divisor);
  const Tensor is_too_high = (remainder.sign() * divisor.sign()).lt(0);
  return {quotient - is_too_high, remainder + is_too_high * divisor};
}

Tensor modulo(const Tensor& dividend, int64_t divisor) {
  const Tensor repeated = Tensor::full({}, static_cast<double>(divisor), {DType::int64, dividend.device()});
  return divide_rounding_down(dividend, repeated).remainder;
}

Tensor cast(const Tensor& values, ElementType type) {
  const TypeTraits& traits = traits_of(type);
  if (traits.dtype == DType::boolean && values.dtype() != DType::boolean) return values.ne(0);
  if (traits.dtype != DType::int64 || type == ElementType::int64 || values.dtype() == DType::boolean)
    return values.to(traits.dtype);
  const int64_t count = traits.most - traits.least + 1;
  const Tensor low_bits = modulo(values.to(DType::int64), count);
  return traits.least == 0 ? low_bits : low_bits - low_bits.gt(traits.most) * count;
}

}  // namespace wick::onnx
