// The operators that read sizes, make tensors of given sizes, or only rearrange elements.
#include <algorithm>
#include <array>
#include <cmath>

#include <wick/core/ops/resize.h>
#include <wick/core/shape.h>
#include <wick/data/onnx/limits.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::onnx {
namespace {

Tensor sizes_as_tensor(Call& c, const Shape& sizes, const Shape& shape) {
  c.types = {ElementType::int64};
  return Tensor::from({sizes.begin(), sizes.end()}, shape, {DType::int64, c.device});
}

Tensor shape_of(Call& c) {
  const Shape& shape = c.at(0).tensor.shape();
  const auto bound = [&, dims = std::ssize(shape)](const char* name, int64_t fallback) {
    const int64_t given = c.get_int(name, fallback);
    return std::clamp<int64_t>(given < 0 ? given + dims : given, 0, dims);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", INT64_MAX));
  return sizes_as_tensor(c, {shape.begin() + start, shape.begin() + end}, {end - start});
}

/// The attribute `axes` or an input in its place, and otherwise the first `count` dimensions.
std::vector<int> axes_or_first(const Call& c, size_t input, size_t count) {
  const int dims = c.at(0).tensor.dim();
  Shape axes = c.list("axes", input);
  for (size_t axis = axes.empty() ? 0 : count; axis < count; ++axis)
    axes.push_back(static_cast<int64_t>(axis));
  check(axes.size() == count, "it has {} axes, but sizes for {}", axes.size(), count);
  return wrap_axes(axes, dims);
}

Tensor reshape_to(Call& c) {
  const Tensor x = c[0];
  Shape shape = c.at(1).read_ints();
  for (size_t dim = 0; dim < shape.size() && !c.get_flag("allowzero"); ++dim) {
    if (shape[dim] == 0) shape[dim] = x.size(wrap_axis(static_cast<int64_t>(dim), x.dim()));
  }
  shape = infer_shape("reshape", x.shape(), shape);
  // A shuffle of the channels leaves them last in memory, where the next convolution wants them.
  const bool joins_channels = x.dim() == 5 && shape.size() == 4 && x.strides()[4] != 1 &&
                              shape[0] == x.size(0) && shape[2] == x.size(3) && shape[3] == x.size(4);
  return joins_channels ? x.permute({0, 3, 4, 1, 2}).flatten(3).permute({0, 3, 1, 2}) : x.reshape(shape);
}

Tensor flatten_at(Call& c) {
  const Shape& shape = c.at(0).tensor.shape();
  const auto middle = c.get_int("axis", 1) == std::ssize(shape) ? shape.end() : shape.begin() + c.get_axis(1);
  return c[0].reshape({count_elements({shape.begin(), middle}), count_elements({middle, shape.end()})});
}

Tensor squeeze_axes(Call& c) {
  const Tensor x = c[0];
  const std::vector<int> axes = wrap_axes(c.list("axes", 1), x.dim());
  Shape shape;
  for (int dim = 0; dim < x.dim(); ++dim) {
    const bool is_named = std::ranges::count(axes, dim) > 0;
    check(!is_named || x.size(dim) == 1, "the axis {} of {} isn't of size 1", dim, x.shape());
    if (axes.empty() ? x.size(dim) != 1 : !is_named) shape.push_back(x.size(dim));
  }
  return x.reshape(shape);
}

Tensor unsqueeze_axes(Call& c) {
  Shape shape = c.at(0).tensor.shape();
  const Shape given = c.list("axes", 1);
  check_shape(Shape(shape.size() + given.size(), 1));
  std::vector<int> axes = wrap_axes(given, static_cast<int>(shape.size() + given.size()));
  std::ranges::sort(axes);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return c[0].reshape(shape);
}

Tensor transpose_axes(Call& c) {
  const Tensor x = c[0];
  std::vector<int> reversed = every_axis(x.dim());
  std::ranges::reverse(reversed);
  return x.permute(c.find("perm") == nullptr ? reversed : wrap_axes(c.get_ints("perm"), x.dim()));
}

Tensor expand_to(Call& c) {
  const Shape shape = c.at(1).read_ints();
  check_shape(shape);
  return c[0].expand(broadcast_shape("expand", c.at(0).tensor.shape(), shape));
}

Tensor tile(Call& c) {
  const Shape times = c.at(1).read_ints();
  check(std::ssize(times) == c.at(0).tensor.dim(), "{} needs a count for each dimension, but got {}",
        c.at(0).tensor.shape(), times);
  for (const int64_t count : times) checked_size("a count", count);
  return c[0].repeat(times);
}

Tensor concatenate(Call& c) {
  Tensors parts;
  for (size_t input = 0; input < c.inputs.size(); ++input) parts.push_back(c[input]);
  return cat(parts, c.get_axis());
}

Tensors split_up(Call& c) {
  const int axis = c.get_axis(0);
  Shape sizes = c.list("split", 1);
  const auto count = static_cast<int64_t>(c.outputs);
  check(c.get_int("num_outputs", count) == count, "num_outputs isn't the number of its outputs");
  if (int64_t left = c.at(0).tensor.size(axis); sizes.empty()) {
    for (const int64_t each = ceil_div(left, count); std::ssize(sizes) < count; left -= sizes.back())
      sizes.push_back(std::min(each, left));
  }
  check(std::ssize(sizes) == count, "it has {} outputs, but {} sizes", count, sizes.size());
  for (const int64_t size : sizes) checked_size("a size", size);
  return c[0].split(sizes, axis);
}

Tensor slice_axes(Call& c) {
  const Shape starts = c.list("starts", 1);
  const Shape ends = c.list("ends", 2);
  const Shape steps = c.has(4) ? c.at(4).read_ints() : Shape(starts.size(), 1);
  check(ends.size() == starts.size() && steps.size() == starts.size(),
        "its starts, ends and steps differ in number");
  Tensor x = c[0];
  for (size_t i = 0; const int axis : axes_or_first(c, 3, starts.size())) {
    const int64_t size = x.size(axis);
    const auto bound = [&](int64_t given, int64_t least) {
      return std::min(std::max(given < 0 ? given + size : given, least), size - 1);
    };
    x = steps[i] >= 0 ? x.slice(axis, starts[i], ends[i], steps[i])
                      : x.slice(axis, bound(ends[i], -1) + 1, bound(starts[i], 0) + 1)
                            .flip(axis)
                            .slice(axis, 0, INT64_MAX, -std::max(steps[i], -INT64_MAX));
    ++i;
  }
  return x;
}

/// Pads one axis with the tensor's own elements.
Tensor pad_from_inside(Tensor x, int axis, int64_t before, int64_t after, std::string_view mode) {
  x = x.slice(axis, std::max<int64_t>(-before, 0),
              std::max<int64_t>(x.size(axis) + std::min<int64_t>(after, 0), 0));
  if (before <= 0 && after <= 0) return x;
  before = std::max<int64_t>(before, 0);
  const int64_t last = x.size(axis) - 1;
  check(last >= 0, "there is nothing to pad the empty axis {} with", axis);
  const Tensor places =
      places_along(before + last + 1 + std::max<int64_t>(after, 0), 0, 1, x.device()) - before;
  if (mode == "edge" || last == 0) return x.index_select(axis, places.clamp(0, last));
  return x.index_select(
      axis, mode == "wrap" ? modulo(places, last + 1) : last - (last - modulo(places, 2 * last)).abs());
}

Tensor pad_axes(Call& c) {
  const std::string_view mode = c.get_choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Shape pads = c.list("pads", 1);
  Tensor x = c[0];
  const std::vector<int> axes = axes_or_first(c, 3, c.has(3) ? pads.size() / 2 : x.dim());
  check(pads.size() == 2 * axes.size(), "{} axes need twice as many pads, but got {}", axes.size(),
        pads.size());
  Shape from_last(2L * x.dim());
  for (size_t i = 0; i < axes.size(); ++i) {
    int64_t* pair = &from_last[2L * (x.dim() - 1 - axes[i])];
    pair[0] = checked_size("a pad", pads[i], -kMostElements);
    pair[1] = checked_size("a pad", pads[i + axes.size()], -kMostElements);
    if (mode != "constant") x = pad_from_inside(x, axes[i], pair[0], pair[1], mode);
  }
  if (mode != "constant" || from_last == Shape(from_last.size())) return x;
  const Operand value = c.has(2) && c.at(2).tensor.numel() > 0 ? c.at(2).number() : c.get_float("value", 0);
  if (x.dtype() != DType::int64 || value.whole == 0) return nn::pad(x, from_last, {.value = value.number});
  return where(nn::pad(Tensor::ones(x.shape(), {DType::boolean, c.device}), from_last), nn::pad(x, from_last),
               value);
}

Tensor crop_or_pad_centrally(Call& c) {
  const Shape sizes = c.at(1).read_ints();
  const Tensor x = c[0];
  Shape from_last(2L * x.dim());
  for (size_t i = 0; const int axis : axes_or_first(c, 2, sizes.size())) {
    const int64_t added = checked_size("a size", sizes[i++]) - x.size(axis);
    from_last[2L * (x.dim() - 1 - axis)] = added / 2;
    from_last[2L * (x.dim() - 1 - axis) + 1] = added - added / 2;
  }
  return nn::pad(x, from_last);
}

/// The sizes of images, and the side of the blocks that they are cut into or made of.
std::array<int64_t, 5> sizes_and_block(const Call& c) {
  const Shape& shape = c.at(0).tensor.shape();
  const int64_t side = c.get_int("blocksize");
  check(shape.size() == 4 && side > 0 && side < 1 << 15, "{} aren't images for blocks of {}", shape, side);
  return {shape[0], shape[1], shape[2], shape[3], side};
}

// These two leave the channels last in memory.

Tensor depth_to_space(Call& c) {
  const auto [batch, all, height, width, side] = sizes_and_block(c);
  const int64_t channels = all / (side * side);
  if (c.get_choice("mode", {"DCR", "CRD"}) == "CRD") return nn::pixel_shuffle(c[0], static_cast<int>(side));
  const Tensor blocks =
      c[0].reshape({batch, side, side, channels, height, width}).permute({0, 4, 1, 5, 2, 3});
  return blocks.reshape({batch, height * side, width * side, channels}).permute({0, 3, 1, 2});
}

Tensor space_to_depth(Call& c) {
  const auto [batch, channels, height, width, side] = sizes_and_block(c);
  const Tensor blocks = c[0].reshape({batch, channels, height / side, side, width / side, side});
  const bool channels_lead = c.get_choice("mode", {"DCR", "CRD"}) == "CRD";
  return (channels_lead ? blocks.permute({0, 2, 4, 1, 3, 5}) : blocks.permute({0, 2, 4, 3, 5, 1}))
      .flatten(3)
      .permute({0, 3, 1, 2});
}

Tensor constant_of_shape(Call& c) {
  const Attribute* given = c.find("value");
  if (given == nullptr) return Tensor::zeros(c.at(0).read_ints(), {.device = c.device});
  const auto* value = std::get_if<Value>(&given->value);
  check(value != nullptr, "its value must be a tensor");
  c.types = {value->type};
  return filled(c.at(0).read_ints(), Argument{value->tensor, value->type, true}.number(),
                {value->tensor.dtype(), c.device});
}

Tensor range_of(Call& c) {
  const DType dtype = c.at(0).tensor.dtype();
  const auto exact = [&](size_t input) {
    return is_floating(dtype) ? static_cast<long double>(c.at(input).read_float()) : c.at(input).read_int();
  };
  const long double distance = exact(1) - exact(0);
  // Floats are subtracted as floats, which decides whether an end that is a multiple of the step is left out.
  const auto count = static_cast<double>(
      std::ceil(is_floating(dtype) ? static_cast<float>(distance) / static_cast<float>(exact(2))
                                   : distance / exact(2)));
  check(exact(2) != 0 && count <= kMostElements, "its {} steps are past the limit of {}", count,
        kMostElements);
  const Tensor steps =
      Tensor::arange(std::max(count, 0.0), {is_floating(dtype) ? DType::float32 : DType::int64, c.device});
  return (steps * c.at(2).number() + c.at(0).number()).to(dtype);
}

Tensor eye_like(Call& c) {
  const Shape& shape = c.at(0).tensor.shape();
  check(shape.size() == 2, "{} isn't a matrix", shape);
  const Tensor diagonals = places_along(shape[1], 1, 2, c.device) - places_along(shape[0], 0, 2, c.device);
  c.types = {static_cast<ElementType>(c.get_int("dtype", static_cast<int64_t>(c.type())))};
  return cast(diagonals.eq(c.get_int("k", 0)), c.types[0]);
}

Tensor triangle(Call& c) {
  const int64_t diagonal = c.has(1) ? c.at(1).read_int() : 0;
  return c.get_flag("upper", true) ? c[0].triu(diagonal) : c[0].tril(diagonal);
}

}  // namespace

Operators shape_operators() {
  return {
      {"Shape", "n", "start end", shape_of},
      {"Size", "n", "", [](Call& c) { return sizes_as_tensor(c, {c.at(0).tensor.numel()}, {}); }},
      {"Reshape", "th", "allowzero", reshape_to},
      {"Flatten", "t", "axis", flatten_at},
      {"Squeeze", "th", "axes", squeeze_axes},
      {"Unsqueeze", "th", "axes", unsqueeze_axes},
      {"Transpose", "t", "perm", transpose_axes},
      {"Expand", "th", "", expand_to, Operator::grows},
      {"Tile", "th", "", tile, Operator::grows},
      {"Concat", "t*", "axis", concatenate},
      {"Split", "th", "axis num_outputs split", split_up},
      {"Slice", "thhhh", "axes ends starts", slice_axes},
      {"Pad", "thhh", "mode pads value", pad_axes},
      {"CenterCropPad", "th", "axes", crop_or_pad_centrally},
      {"DepthToSpace", "t", "blocksize mode", depth_to_space},
      {"SpaceToDepth", "t", "blocksize mode", space_to_depth},
      {"ConstantOfShape", "h", "value", constant_of_shape, Operator::grows},
      {"Range", "hhh", "stash_type", range_of, Operator::grows},
      {"EyeLike", "n", "dtype k", eye_like, Operator::grows},
      {"Trilu", "th", "upper", triangle},
  };
}

}  // namespace wick::onnx
