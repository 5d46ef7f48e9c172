// Padding and interpolation go one dimension at a time, by indices that are computed on the device.
#include <cmath>

#include <wick/core/ops/arguments.h>
#include <wick/core/ops/cubic.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/resize.h>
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
    cut(record.result().fill_(value), sizes, 1).copy_(cut(record.inputs[0], sizes, -1));
  }
  autograd::Backward derivative(const Record& /*record*/) const {
    PadWithConstant reverse{sizes, 0};
    for (int64_t& size : reverse.sizes) size = -size;
    return [reverse](const Tensor& gradient, autograd::Gradients& inputs) {
      inputs.add(0, call(reverse, gradient));
    };
  }
};

/// `scale` is the input's elements for each of the output's.
Tensor nearest_along(const Tensor& input, int dim, int64_t size, double scale) {
  const auto source = [](Input i, Input s, Input last) { return minimum(floor(i * s), last); };
  const Tensor places = Tensor::arange(size, {.device = input.device()});
  if (size == 2 * input.size(dim)) scale = 0.5;
  return input.index_select(
      dim, formula("interpolate", source)(places, scale, input.size(dim) - 1).to(DType::int64));
}

Tensor linear_along(const Tensor& input, int dim, int64_t size, double scale, bool align_corners) {
  const auto source = [](Input i, Input s, Input centre, Input last) {
    const Element place = maximum(s * (i + centre) - centre, 0);
    const Element before = minimum(floor(place), last);
    return std::vector{before, minimum(before + 1, last), minimum(place - before, 1)};
  };
  const auto last = static_cast<double>(input.size(dim) - 1);
  const std::vector<Tensor> found =
      formula("interpolate", source)
          .results({Tensor::arange(size, {.device = input.device()}), scale, align_corners ? 0 : 0.5, last});
  Shape along(input.dim() - dim, 1);
  along[0] = size;
  const auto mix = [](Input a, Input b, Input weight) { return (1 - weight) * a + weight * b; };
  return formula("interpolate", mix)(input.index_select(dim, found[0].to(DType::int64)),
                                     input.index_select(dim, found[1].to(DType::int64)),
                                     found[2].view(along));
}

Tensor cubic_along(const Tensor& input, int dim, int64_t size, double scale, bool align_corners) {
  const auto source = [](Input i, Input tap, Input s, Input centre, Input last) {
    const auto [place, weight] = cubic_tap(s * (i + centre) - centre, tap);
    return std::vector{minimum(maximum(place, 0), last), weight};
  };
  const TensorOptions options{.device = input.device()};
  const Tensors found = formula("interpolate", source)
                            .results({Tensor::arange(size, options), Tensor::arange(4, options).unsqueeze(1),
                                      scale, align_corners ? 0 : 0.5, input.size(dim) - 1});
  Shape along(input.dim() - dim, 1);
  along[0] = size;
  Operands taps;
  for (const Tensor& places : found[0].to(DType::int64).unbind())
    taps.emplace_back(input.index_select(dim, places));
  for (const Tensor& weights : found[1].unbind()) taps.emplace_back(weights.view(along));
  const auto mix = [](Input a, Input b, Input c, Input d, Input wa, Input wb, Input wc, Input wd) {
    return a * wa + b * wb + c * wc + d * wd;
  };
  return formula("interpolate", mix).results(std::move(taps))[0];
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
    const Tensor places = Tensor::arange(size, {DType::int64, input.device()}) - before;
    const bool reflects = options.mode == PadMode::reflect;
    check(extent > (reflects ? std::max(before, after) : 0),
          "pad: the input {} is too small to fill the sizes {}", input.shape(), sizes);
    const int64_t last = extent - 1;
    output =
        output.index_select(-1 - pair, reflects ? last - (last - places.abs()).abs() : places.clamp(0, last));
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
  const auto blend_along = options.mode == Interpolation::bicubic ? cubic_along : linear_along;
  if (blends) check_floating("interpolate", input);
  Tensor output = autocast_to_float(input).contiguous(Layout::channels_last);
  const DType dtype = output.dtype();
  for (int dim = input.dim() - 1; dim >= 2; --dim) {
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
    output = blends ? blend_along(output.to(DType::float32), dim, size, scale, options.align_corners)
                    : nearest_along(output, dim, size, scale);
  }
  return output.to(dtype);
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
