// Each point of a grid is a blend of a few pixels, its taps. One formula finds them along all axes.
#include <algorithm>

#include <wick/core/ops/blend.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/resize.h>
#include <wick/core/ops/taps.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {
namespace {

/// Moves a coordinate into the image, unless zeros lie around it.
Element padded_coordinate(Element x, Input size, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::zeros) return x;
  if (options.padding_mode == GridPadding::reflection) {
    const Element low = options.align_corners ? 0 : -0.5;
    const Element period = 2 * (options.align_corners ? maximum(size - 1, 1) : size);
    x = abs(x - low - period * round((x - low) / period)) + low;
  }
  return where(x <= 0, 0, where(x >= size - 1, size - 1, x));
}

/// The place of a tap along an axis, which is -1 outside the image, and its weight.
std::vector<Element> grid_tap(Input coordinate, Input tap, Input size, const GridSampleOptions& options) {
  Element x =
      options.align_corners ? (coordinate + 1) * ((size - 1) / 2) : (coordinate + 1) * (size / 2) - 0.5;
  // An infinity would give a NaN for the weight and its slope.
  if (options.padding_mode == GridPadding::zeros) x = at_most(at_least(x, -4), size + 4);
  if (options.mode != Interpolation::bicubic) x = padded_coordinate(x, size, options);
  auto [place, weight] = options.mode == Interpolation::nearest    ? std::pair<Element, Element>(round(x), 1)
                         : options.mode == Interpolation::bilinear ? linear_tap(x, tap)
                                                                   : cubic_tap(x, tap);
  if (options.mode == Interpolation::bicubic) place = floor(padded_coordinate(place, size, options));
  return {where((place >= 0) * (place < size), place, -1), weight};
}

/// Its operands are the coordinate, the tap's number, the axis, and the sizes of the axes.
const Formula& grid_formula(const GridSampleOptions& wanted) {
  static const auto* const formulas = [] {
    auto* all = new std::vector<Formula>;
    for (int number = 0; number < 18; ++number) {
      const GridSampleOptions options{static_cast<Interpolation>(number / 6),
                                      static_cast<GridPadding>(number / 2 % 3), number % 2 == 1};
      all->emplace_back(
          "grid_sample", [options](Input x, Input tap, Input axis, Input width, Input height, Input depth) {
            return grid_tap(x, tap, where(axis == 0, width, where(axis == 1, height, depth)), options);
          });
    }
    return all;
  }();
  return (*formulas)[static_cast<int>(wanted.mode) * 6 + static_cast<int>(wanted.padding_mode) * 2 +
                     (wanted.align_corners ? 1 : 0)];
}

Tensor sample_grid(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  constexpr const char* name = "grid_sample";
  const int axes = input.dim() - 2;
  // The taps are [axes, taps, all images' points], so that the formulas' rows are long.
  const int64_t batch = grid.size(0);
  const int64_t points = count_elements({grid.shape().begin() + 1, grid.shape().end() - 1});
  const Tensor coordinates = grid.to(DType::float32).reshape({batch * points, 1, axes}).transpose(0, 2);
  const bool blends = options.mode != Interpolation::nearest;
  const TensorOptions floats{.device = input.device()};
  const Tensors taps = grid_formula(options).results(
      {(blends ? coordinates : coordinates.detach()).contiguous(),
       Tensor::arange(count_taps(options.mode), floats).unsqueeze(1),
       Tensor::arange(axes, floats).view({-1, 1, 1}), input.size(-1), input.size(-2), input.size(-3)});
  const auto cross = [&](const Tensor& along_axes, const Formula& join) {
    const Tensors parts = along_axes.split(1);
    Tensor all = parts.back();
    for (int axis = axes - 2; axis >= 0; --axis)
      all = join(all.reshape({all.size(0) * all.size(1), 1, batch * points}), parts[axis],
                 input.size(-1 - axis));
    return all.view({all.size(0) * all.size(1), batch, points}).transpose(0, 1).contiguous();
  };
  const auto offset = [](Input outer, Input inner, Input size) {
    return where(inner < 0, -1, outer * size + inner);
  };
  const Tensor places = cross(taps[0].to(DType::int64), formula(name, offset));
  // The nearest pixel's weight is 1, but it gives the grid a gradient of zeros.
  const Tensor weights =
      blends ? cross(taps[1], formula(name, [](Input a, Input b, Input /*size*/) { return a * b; }))
             : formula(name, [](Input /*x*/) { return Element(1); })(coordinates.slice(0, 0, 1))
                   .view({batch, 1, points});

  const Tensor pixels = input.to(DType::float32).flatten(2).transpose(1, 2).contiguous();
  Shape shape{input.size(0), input.size(1)};
  shape.insert(shape.end(), grid.shape().begin() + 1, grid.shape().end() - 1);
  return blend(name, pixels, places, weights).transpose(1, 2).view(shape).to(input.dtype());
}

struct SampleGrid {
  static constexpr const char* name = "grid_sample";
  GridSampleOptions options;

  void list(Attributes& attributes) const {
    constexpr const char* paddings[] = {"zeros", "border", "reflection"};
    attributes.text("mode", name_of(options.mode))
        .text("padding_mode", paddings[static_cast<int>(options.padding_mode)])("align_corners",
                                                                                options.align_corners);
  }
  Tensors spell_out(const Tensors& inputs) const { return {sample_grid(inputs[0], inputs[1], options)}; }
};

}  // namespace

Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  constexpr const char* name = "grid_sample";
  const int axes = input.dim() - 2;
  check((axes == 2 || axes == 3) && grid.dim() == input.dim() && grid.size(0) == input.size(0) &&
            grid.size(-1) == axes,
        "grid_sample: images [batch, channels, height, width] need a grid [batch, rows, columns, 2], and "
        "volumes "
        "one [batch, planes, rows, columns, 3], but these are {} and {}",
        input.shape(), grid.shape());
  check(axes == 2 || options.mode != Interpolation::bicubic,
        "grid_sample: the bicubic mode is only for images");
  check_floating(name, input);
  check_floating(name, grid);
  check_same_device(name, input, grid);
  for (int dim = 2; dim < input.dim(); ++dim)
    check(input.size(dim) > 0 && input.size(dim) <= 1 << 24,
          "grid_sample: the sides of {} must lie from 1 to 2^24", input.shape());
  const Tensor images = autocast_to_float(input);
  // ONNX's operator is only for images, so a graph holds the parts of that for volumes.
  return axes == 2 ? call(SampleGrid{options}, images, grid) : sample_grid(images, grid, options);
}

}  // namespace wick::nn
