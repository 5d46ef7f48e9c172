// Each point of a grid is a weighted sum of a few pixels, its taps, which one gather fetches.
#include <algorithm>

#include <wick/core/ops/cubic.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/resize.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {
namespace {

/// All three are [batch, taps, points].
struct GridTaps {
  Tensor places, weights, inside;
};

/// Moves coordinates into the image, unless zeros lie around it.
Tensor padded_coordinates(Tensor coordinates, double size, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::zeros) return coordinates;
  if (options.padding_mode == GridPadding::reflection) {
    const auto reflect = [](Input x, Input low, Input span) {
      return abs(x - low - 2 * span * round((x - low) / (2 * span))) + low;
    };
    coordinates = options.align_corners
                      ? formula("grid_sample", reflect)(coordinates, 0, std::max(size - 1, 1.0))
                      : formula("grid_sample", reflect)(coordinates, -0.5, size);
  }
  const auto clip = [](Input x, Input last) { return where(x <= 0, 0, where(x >= last, last, x)); };
  return formula("grid_sample", clip)(coordinates, size - 1);
}

/// The taps along one axis, for coordinates [batch, 1, points] from -1 to 1.
GridTaps taps_along_axis(const Tensor& coordinates, double size, const GridSampleOptions& options) {
  const auto in_pixels = [](Input x, Input half, Input edge) { return (x + 1) * half - edge; };
  const Tensor x = formula("grid_sample", in_pixels)(
      coordinates, (options.align_corners ? size - 1 : size) / 2, options.align_corners ? 0 : 0.5);
  const auto numbers = [&](int count) { return Tensor::arange(count, {.device = x.device()}).unsqueeze(1); };
  Tensors taps;  // Their places and their weights.
  switch (options.mode) {
    case Interpolation::nearest:
      taps = formula("grid_sample", [](Input at) {
               return std::vector<Element>{round(at), 1};
             }).results({padded_coordinates(x, size, options)});
      break;
    case Interpolation::bilinear:
      taps = formula("grid_sample", [](Input at, Input tap) {
               return std::vector{floor(at) + tap, where(tap, at - floor(at), 1 - (at - floor(at)))};
             }).results({padded_coordinates(x, size, options), numbers(2)});
      break;
    case Interpolation::bicubic:
      taps = formula("grid_sample", [](Input at, Input tap) {
               const auto [place, weight] = cubic_tap(at, tap);
               return std::vector{place, weight};
             }).results({x, numbers(4)});
      taps[0] = padded_coordinates(taps[0].detach(), size, options);
      break;
  }
  const auto bounded = [](Input place, Input weight, Input last) {
    const Element inside = (place >= 0) * (place <= last);
    return std::vector{where(place >= 0, minimum(place, last), 0), where(inside, weight, 0), inside};
  };
  taps = formula("grid_sample", bounded).results({taps[0].detach(), taps[1], size - 1});
  return {taps[0].to(DType::int64), taps[1], taps[2].detach()};
}

}  // namespace

Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  const int axes = input.dim() - 2;
  check((axes == 2 || axes == 3) && grid.dim() == input.dim() && grid.size(0) == input.size(0) &&
            grid.size(-1) == axes,
        "grid_sample: images [batch, channels, height, width] need a grid [batch, rows, columns, 2], and "
        "volumes "
        "one [batch, planes, rows, columns, 3], but these are {} and {}",
        input.shape(), grid.shape());
  check_floating("grid_sample", input);
  check_floating("grid_sample", grid);
  check_same_device("grid_sample", input, grid);
  const Tensors coordinates = grid.to(DType::float32).flatten(1, -2).transpose(1, 2).split(1, 1);
  GridTaps all;
  for (int dim = 2; dim < input.dim(); ++dim) {
    const int64_t size = input.size(dim);
    check(size > 0 && size <= 1 << 24, "grid_sample: the sides of {} must lie from 1 to 2^24", input.shape());
    const GridTaps own =
        taps_along_axis(coordinates[input.dim() - 1 - dim], static_cast<double>(size), options);
    const auto pairs = [&](Tensor GridTaps::* part, const Formula& join) {
      return join((all.*part).unsqueeze(2), (own.*part).unsqueeze(1), size).flatten(1, 2);
    };
    const Formula& offset = formula("grid_sample", [](Input a, Input b, Input n) { return a * n + b; });
    const Formula& product = formula("grid_sample", [](Input a, Input b, Input /*size*/) { return a * b; });
    all = dim == 2 ? own
                   : GridTaps{pairs(&GridTaps::places, offset), pairs(&GridTaps::weights, product),
                              pairs(&GridTaps::inside, product)};
  }

  // The innermost loops should be long, so they run along the channels if there are many, and else along
  // points.
  const bool by_pixels = input.size(1) >= 16;
  const int taps_dim = by_pixels ? 1 : 2;
  const int channels_dim = by_pixels ? -1 : 1;
  const Tensor images = autocast_to_float(input);
  const Tensor pixels = images.to(DType::float32).flatten(2).transpose(taps_dim, 2).contiguous();
  Shape shape = all.places.shape();
  shape.insert(by_pixels ? shape.end() : shape.begin() + 1, input.size(1));
  const Tensor places = all.places.unsqueeze(channels_dim).expand(shape).flatten(taps_dim, taps_dim + 1);
  const auto term = [](Input pixel, Input weight, Input inside) { return where(inside, pixel, 0) * weight; };
  const Tensor sums =
      formula("grid_sample", term)(pixels.gather(taps_dim, places).view(shape),
                                   all.weights.unsqueeze(channels_dim), all.inside.unsqueeze(channels_dim))
          .sum(taps_dim);
  shape = {input.size(0), input.size(1)};
  shape.insert(shape.end(), grid.shape().begin() + 1, grid.shape().end() - 1);
  return sums.transpose(taps_dim, 2).view(shape).to(images.dtype());
}

}  // namespace wick::nn
