// Padding and interpolation go by indices that are computed on the device.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <wick/core/ops/arguments.h>
#include <wick/core/ops/blend.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/resize.h>
#include <wick/core/ops/taps.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {
namespace {

/// What is left of a tensor once `sign` times each size, where that is positive, has been cut from its side.
Tensor cut(Tensor tensor, const Shape& sizes, int sign) {
  for (int pair = 0; pair < std::ssize(sizes) / 2; ++pair) {
    const auto amount = [&](int side) { return std::max<int64_t>(sign * sizes[2 * pair + side], 0); };
    tensor = tensor.slice(-1 - pair, amount(0), std::max<int64_t>(tensor.size(-1 - pair) - amount(1), 0));
  }
  return tensor;
}

struct PadWithConstant {
  static constexpr const char* name = "pad";
  Shape sizes;
  double value;

  void list(Attributes& attributes) { attributes("sizes", sizes)("value", value); }
  Tensor describe(const Tensors& inputs) const {
    Shape shape = inputs[0].shape();
    for (size_t side = 0; side < sizes.size(); ++side) shape[shape.size() - 1 - side / 2] += sizes[side];
    return planned(shape, inputs[0].options());
  }
  void compute(const Record& record) const {
    const Tensor& result = record.result();
    const Tensor inside = cut(result, sizes, 1);
    // On the CPU, thin borders are cheaper to fill one by one.
    const bool by_sides =
        result.device() == Device::cpu && inside.numel() > 16 * (result.numel() - inside.numel() + 4096);
    if (!by_sides) result.fill_(value);
    for (int side = 0; by_sides && side < std::ssize(sizes); ++side) {
      if (sizes[side] > 0)
        (side % 2 == 0 ? result.slice(-1 - side / 2, 0, sizes[side])
                       : result.slice(-1 - side / 2, -sizes[side]))
            .fill_(value);
    }
    inside.copy_(cut(record.inputs[0], sizes, -1));
  }
  autograd::Backward derivative(const Record& /*record*/) const {
    PadWithConstant reverse{sizes, 0};
    for (int64_t& size : reverse.sizes) size = -size;
    return [reverse](const Tensor& gradient, autograd::Gradients& inputs) {
      inputs.add(0, call(reverse, gradient));
    };
  }
};

struct Taps {
  Tensor places, weights;  ///< The nearest pixel has no weight.
};

/// The taps [1, taps, size] along an axis. `scale` is the input's elements for each of the output's.
Taps resampling_taps(Device device, int64_t extent, int64_t size, double scale,
                     const InterpolateOptions& options) {
  const auto nearest = [](Input i, Input s, Input last) { return minimum(floor(i * s), last); };
  const auto linear = [](Input i, Input tap, Input s, Input centre, Input last) {
    const auto [place, weight] = linear_tap(minimum(maximum(s * (i + centre) - centre, 0), last), tap);
    return std::vector{minimum(place, last), weight};
  };
  const auto cubic = [](Input i, Input tap, Input s, Input centre, Input last) {
    const auto [place, weight] = cubic_tap(s * (i + centre) - centre, tap);
    return std::vector{minimum(maximum(place, 0), last), weight};
  };
  const Tensor outputs = Tensor::arange(size, {.device = device}).view({1, 1, -1});
  if (options.mode == Interpolation::nearest)
    return {formula("interpolate", nearest)(outputs, size == 2 * extent ? 0.5 : scale, extent - 1)
                .to(DType::int64)};
  const Formula& find =
      options.mode == Interpolation::bicubic ? formula("interpolate", cubic) : formula("interpolate", linear);
  const Tensors taps =
      find.results({outputs, Tensor::arange(count_taps(options.mode), {.device = device}).unsqueeze(1), scale,
                    options.align_corners ? 0 : 0.5, extent - 1});
  return {taps[0].to(DType::int64), taps[1]};
}

/// The taps of a plane, from those down it and those across its `width`.
Taps crossed(const Taps& down, const Taps& across, int64_t width) {
  const auto pairs = [&](Tensor Taps::* part, const Formula& join) {
    const Tensor& rows = down.*part;
    return join(rows.view({rows.size(1), 1, -1, 1}), (across.*part).unsqueeze(2), width)
        .view({1, rows.size(1) * rows.size(1), -1});
  };
  const Tensor places =
      pairs(&Taps::places, formula("interpolate", [](Input a, Input b, Input n) { return a * n + b; }));
  if (!down.weights.defined()) return {places};
  return {places, pairs(&Taps::weights,
                        formula("interpolate", [](Input a, Input b, Input /*width*/) { return a * b; }))};
}

}  // namespace

Tensor pad(const Tensor& input, const Shape& sizes, const PadOptions& options) {
  check(sizes.size() % 2 == 0 && std::ssize(sizes) / 2 <= input.dim(),
        "pad: the sizes {} aren't pairs for the last dimensions of {}", sizes, input.shape());
  Tensor output = input;
  for (int pair = 0; pair < std::ssize(sizes) / 2; ++pair) {
    const int64_t before = sizes[2L * pair];
    const int64_t after = sizes[2L * pair + 1];
    const int64_t extent = input.size(-1 - pair);
    const int64_t size = extent + before + after;
    check(size >= 0, "pad: the sizes {} cut more than all of {}", sizes, input.shape());
    if (options.mode == PadMode::constant) continue;
    const Tensor places = Tensor::arange(static_cast<double>(-before), static_cast<double>(size - before), 1,
                                         {DType::int64, input.device()});
    const bool reflects = options.mode == PadMode::reflect;
    check(extent > (reflects ? std::max(before, after) : 0),
          "pad: the input {} is too small to fill the sizes {}", input.shape(), sizes);
    const Formula& inside =
        reflects ? formula("pad", [](Input i, Input last) { return last - abs(last - abs(i)); })
                 : formula("pad", [](Input i, Input last) { return minimum(maximum(i, 0), last); });
    output = output.index_select(-1 - pair, inside(places, extent - 1));
  }
  return options.mode == PadMode::constant ? call(PadWithConstant{sizes, options.value}, input) : output;
}

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  const Shape& sizes = options.size;
  check(input.dim() >= 3, "interpolate: the input must be [batch, channels, ...], but is {}", input.shape());
  check(sizes.empty()
            ? options.scale_factor > 0
            : options.scale_factor == 0 && (sizes.size() == 1 || std::ssize(sizes) == input.dim() - 2),
        "interpolate: the input {} needs either a positive scale_factor or a size for each dimension after "
        "its channels",
        input.shape());
  const bool blends = options.mode != Interpolation::nearest;

  if (blends) check_floating("interpolate", input);
  // With the channels last, all that moves is whole pixels.
  std::vector<int> order(input.dim());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> back = order;
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  std::rotate(back.begin() + 1, back.end() - 1, back.end());
  Tensor output = autocast_to_float(input).permute(order).contiguous();
  const DType dtype = output.dtype();
  const auto taps_along = [&](int dim) {
    const auto extent = static_cast<double>(input.size(dim));
    const int64_t size =
        sizes.empty() ? static_cast<int64_t>(extent * options.scale_factor) : sizes[(dim - 2) % sizes.size()];
    check(std::min(size, input.size(dim)) > 0 && std::max(size, input.size(dim)) <= 1 << 24,
          "interpolate: sizes must lie from 1 to 2^24, but dimension {} of {} would become {}", dim,
          input.shape(), size);
    // A size that stays the same keeps its values, except in PyTorch's bicubic mode.
    const bool resamples = size != input.size(dim) || options.mode == Interpolation::bicubic;
    double scale = sizes.empty() && !options.recompute_scale_factor && resamples
                       ? 1 / options.scale_factor
                       : extent / static_cast<double>(size);
    if (blends && options.align_corners) scale = size > 1 ? (extent - 1) / static_cast<double>(size - 1) : 0;
    return resampling_taps(input.device(), input.size(dim), size, scale, options);
  };
  for (int dim = input.dim() - 1; dim >= 2; --dim) {
    Shape shape = output.shape();
    Taps taps = taps_along(dim);
    const int last = dim - 1;
    shape[last] = taps.places.size(2);
    // Two axes at once save a pass over memory, which pays if a pixel is large beside its taps.
    if (dim > 2 && options.mode != Interpolation::bicubic && input.size(1) >= 16) {
      const Taps down = taps_along(--dim);
      shape[last - 1] = down.places.size(2);
      taps = crossed(down, taps, input.size(dim + 1));
    }
    const Tensor rows = output.unsqueeze(-1).flatten(last + 1).flatten(dim - 1, last).flatten(0, dim - 2);
    output = blends ? blend("interpolate", rows.to(DType::float32), taps.places, taps.weights)
                    : rows.index_select(1, taps.places.flatten());
    output = output.view(shape);
  }
  return output.to(dtype).permute(back);
}

Tensor pixel_shuffle(const Tensor& input, int factor) {
  const int64_t area = int64_t{factor} * factor;
  check(factor > 0 && input.dim() >= 3 && input.size(-3) % area == 0,
        "pixel_shuffle: the channels of {} aren't a multiple of {}²", input.shape(), factor);
  const Tensor images = input.unsqueeze(0).flatten(0, -4);
  Shape shape = input.shape();
  const int64_t channels = shape.end()[-3] /= area;
  const int64_t height = shape.end()[-2] *= factor;
  const int64_t width = shape.back() *= factor;
  const Tensor cells =
      images.view({images.size(0), channels, factor, factor, input.size(-2), input.size(-1)});
  return cells.permute({0, 4, 2, 5, 3, 1})
      .reshape({images.size(0), height, width, channels})
      .permute({0, 3, 1, 2})
      .view(shape);
}

}  // namespace wick::nn
