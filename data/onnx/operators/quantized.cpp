// The operators of quantized models. They give the right results, but no kernel works on bytes.
#include <algorithm>

#include <wick/core/autocast.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

/// A scale or a zero point for the whole of the first input, for each slice along its axis, or for each
/// block.
Tensor spread_over_input(const Call& c, size_t input) {
  const Tensor given = c[input];
  if (given.numel() == 1) return given.reshape({});
  const Tensor& x = c.at(0).tensor;
  const int axis = c.get_axis(1);
  if (const int64_t block = checked_size("block_size", c.get_int("block_size", 0)); block > 0) {
    const Tensor places = places_along(x.size(axis), 0, 1, c.device);
    return given.index_select(axis,
                              divide_integers(places, filled({}, block, {DType::int64, c.device})).quotient);
  }
  Shape shape(x.dim(), 1);
  shape[axis] = x.size(axis);
  return given.reshape(shape);
}

Tensor rounded_into(ElementType type, const Tensor& values, const Operand& zero_point) {
  const TypeTraits& traits = traits_of(type);
  check(traits.most > 1 && traits.most < 1 << 16, "wick doesn't support quantizing to {}", traits.name);
  return (values.to(DType::float32).round() + zero_point).clamp(traits.least, traits.most).to(traits.dtype);
}

Tensor quantize(Call& c) {
  const int64_t named = c.get_int("output_dtype", 0);
  c.types = {c.has(2) ? c.type(2) : (named == 0 ? ElementType::uint8 : static_cast<ElementType>(named))};
  return rounded_into(c.types[0], c[0] / spread_over_input(c, 1),
                      c.has(2) ? Operand(spread_over_input(c, 2)) : 0);
}

Tensor dequantize(Call& c) {
  const int64_t named = c.get_int("output_dtype", 0);
  const Tensor whole = c.has(2) ? c[0].to(DType::int64) - spread_over_input(c, 2) : c[0];
  return cast(whole.to(DType::float32) * spread_over_input(c, 1),
              named == 0 ? c.type(1) : static_cast<ElementType>(named));
}

Tensors quantize_dynamically(Call& c) {
  const Tensor least = c[0].amin().clamp_max(0);
  const Tensor range = c[0].amax().clamp_min(0) - least;
  const Tensor scale = where(range.eq(0), 1, range / 255);
  const Tensor zero_point = rounded_into(ElementType::uint8, -least / scale, 0);
  return {rounded_into(ElementType::uint8, c[0] / scale, zero_point), scale, zero_point};
}

/// A number for each row of the left matrices, or one for all.
Tensor for_each_row(const Tensor& numbers) {
  return numbers.dim() == 1 && numbers.numel() > 1 ? numbers.unsqueeze(1) : numbers;
}

/// float32 holds the sum of 256 products of bytes exactly.
Tensor product_of_bytes(const Call& c, size_t left, size_t left_zero, size_t right, size_t right_zero) {
  constexpr int64_t depth = 256;
  const Autocast exact(DType::float32);
  const Tensor a = c[left].to(DType::float32) - (c.has(left_zero) ? Operand(for_each_row(c[left_zero])) : 0);
  const Tensor b = c[right].to(DType::float32) - (c.has(right_zero) ? Operand(c[right_zero]) : 0);
  const int inner = b.dim() == 1 ? 0 : -2;
  check(a.size(-1) == b.size(inner), "the shapes {} and {} can't be multiplied", a.shape(), b.shape());
  Tensor sum;
  for (int64_t first = 0; first < std::max<int64_t>(a.size(-1), 1); first += depth) {
    const Tensor part =
        matmul(a.slice(-1, first, first + depth), b.slice(inner, first, first + depth)).to(DType::int64);
    sum = first == 0 ? part : sum + part;
  }
  return sum;
}

Tensor multiply_integers(Call& c) {
  c.types = {ElementType::int32};
  const Tensor sums = product_of_bytes(c, 0, 2, 1, 3);
  return c.at(0).tensor.size(-1) < 1 << 15 ? sums : cast(sums, ElementType::int32);
}

Tensor multiply_quantized(Call& c) {
  c.types = {c.type(7)};
  const Tensor factors = for_each_row(c[1]).to(DType::float32) * c[4] / c[6];
  return rounded_into(c.type(7), product_of_bytes(c, 0, 2, 3, 5) * factors, c[7]);
}

}  // namespace

Operators quantized_operators() {
  return {
      {"QuantizeLinear", "tss", "axis block_size output_dtype saturate", quantize},
      {"DequantizeLinear", "tss", "axis block_size output_dtype", dequantize},
      {"DynamicQuantizeLinear", "t", "", quantize_dynamically},
      {"MatMulInteger", "ttss", "", multiply_integers},
      {"QLinearMatMul", "tsstssss", "", multiply_quantized},
  };
}

}  // namespace wick::onnx
