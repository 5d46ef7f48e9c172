// Resizing and warping images.
#include <algorithm>
#include <cmath>

#include <wick/core/ops/blend.h>
#include <wick/core/ops/resize.h>
#include <wick/core/shape.h>
#include <wick/data/onnx/limits.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

/// What Resize does along one axis.
struct ResizedAxis {
  int64_t extent, size;
  float scale = 1;
  float start = 0, end = 1;  ///< The region of interest, as shares of the extent.
};

struct Resizer {
  explicit Resizer(const Call& c)
      : mode(c.get_choice("mode", {"nearest", "linear", "cubic"})),
        rounding(c.get_choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        mapping(c.get_choice("coordinate_transformation_mode",
                             {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                              "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        sharpness(c.get_float("cubic_coeff_a", -0.75)),
        antialias(c.get_flag("antialias")),
        excludes_outside(c.get_flag("exclude_outside")) {}

  /// Where an output's element lies in the input. Ties are decided in float32, as other runtimes decide them.
  float source_of(int64_t place, const ResizedAxis& axis) const {
    const auto x = static_cast<float>(place);
    const auto extent = static_cast<float>(axis.extent);
    const auto size = static_cast<float>(axis.size);
    if (mapping == "asymmetric") return x / axis.scale;
    if (mapping == "tf_half_pixel_for_nn") return (x + 0.5F) / axis.scale;
    if (mapping == "align_corners") return size == 1 ? 0 : x * (extent - 1) / (size - 1);
    if (mapping == "tf_crop_and_resize") {
      return size == 1 ? (axis.start + axis.end) / 2 * (extent - 1)
                       : axis.start * (extent - 1) + x * (axis.end - axis.start) * (extent - 1) / (size - 1);
    }
    if (mapping == "pytorch_half_pixel" && size == 1) return 0;
    const float offset =
        mapping == "half_pixel_symmetric" ? extent / 2 * (1 - size / (axis.scale * extent)) : 0;
    return offset + (x + 0.5F) / axis.scale - 0.5F;
  }

  double nearest(double x) const {
    if (rounding == "floor" || rounding == "ceil") return rounding == "floor" ? std::floor(x) : std::ceil(x);
    return rounding == "round_prefer_floor" ? std::ceil(x - 0.5) : std::floor(x + 0.5);
  }

  double weight_at(double distance) const {
    const double x = std::fabs(distance);
    if (mode == "linear") return std::max(1 - x, 0.0);
    if (x <= 1) return ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1;
    return x < 2 ? sharpness * (((x - 5) * x + 8) * x - 4) : 0;
  }

  /// Resizes the middle one of three dimensions.
  Tensor resize_lines(const Tensor& lines, const ResizedAxis& axis) const {
    const double stretch = antialias ? std::min(axis.scale, 1.0F) : 1;
    const double reach = std::ceil((mode == "linear" ? 1 : 2) / stretch);
    check(reach * static_cast<double>(axis.size) <= 1 << 24,
          "wick doesn't support so many samples along an axis");
    const int64_t taps = mode == "nearest" ? 1 : 2 * static_cast<int64_t>(reach);
    const auto last = static_cast<double>(axis.extent - 1);
    std::vector<double> places(taps * axis.size);
    std::vector<double> weights(places.size());
    for (int64_t output = 0; output < axis.size; ++output) {
      const double source = source_of(output, axis);
      check(std::isfinite(source), "its region of interest isn't finite");
      double total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double place =
            taps == 1 ? nearest(source) : std::floor(source) - reach + 1 + static_cast<double>(tap);
        const double inside = places[tap * axis.size + output] = std::clamp(place, 0.0, last);
        total += weights[tap * axis.size + output] =
            excludes_outside && inside != place ? 0 : weight_at((place - source) * stretch);
      }
      for (int64_t tap = 0; tap < taps && total != 0; ++tap) weights[tap * axis.size + output] /= total;
    }
    const Tensor index = Tensor::from(places, {1, taps, axis.size}, {DType::int64, lines.device()});
    if (taps == 1) return lines.index_select(1, index.flatten());
    check(is_floating(lines.dtype()), "wick doesn't support mode=\"{}\" for integers", mode);
    const Tensor factors = Tensor::from(weights, index.shape(), {.device = lines.device()});
    return blend("resize", lines.to(DType::float32), index, factors).to(lines.dtype());
  }

  /// Whether nn::interpolate() does the same along an image's axis.
  bool is_as_in_pytorch(const ResizedAxis& axis) const {
    if (antialias || axis.scale != static_cast<float>(axis.size) / static_cast<float>(axis.extent))
      return false;
    if (mode == "nearest")
      return mapping == "asymmetric" && rounding == "floor" && axis.size == 2 * axis.extent;
    return mode == "linear" && (mapping == "half_pixel" || mapping == "align_corners" ||
                                (mapping == "pytorch_half_pixel" && axis.size > 1));
  }

  std::string_view mode, rounding, mapping;
  double sharpness;
  bool antialias, excludes_outside;
};

std::vector<ResizedAxis> resized_axes(const Call& c, bool crops) {
  check(c.opset >= 11, "wick doesn't support it before opset 11");
  const Tensor& x = c.at(0).tensor;
  std::vector<ResizedAxis> all;
  for (const int64_t extent : x.shape()) all.push_back({extent, extent});
  const std::vector<int> axes =
      c.find("axes") == nullptr ? every_axis(x.dim()) : wrap_axes(c.get_ints("axes"), x.dim());
  const bool has_sizes = c.has(3) && c.at(3).tensor.numel() > 0;
  check(has_sizes || !crops,
        "wick doesn't support tf_crop_and_resize with scales, on whose sizes runtimes disagree");
  const Shape sizes = has_sizes ? c.at(3).read_ints() : Shape();
  std::vector<double> scales = has_sizes ? std::vector<double>(sizes.size()) : c.at(2).read_floats();
  const std::vector<double> region = crops ? c.at(1).read_floats() : std::vector<double>(2 * axes.size());
  check(!axes.empty() && scales.size() == axes.size() && region.size() == 2 * axes.size(),
        "it needs a scale or a size for each of {} axes, and perhaps two bounds", axes.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    scales[i] =
        x.size(axes[i]) == sizes[i] ? 1 : static_cast<float>(sizes[i]) / static_cast<float>(x.size(axes[i]));
  const std::string_view policy =
      c.get_choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool keeps_ratio = has_sizes && policy != "stretch";
  if (keeps_ratio)
    std::ranges::fill(scales, policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = all[axes[i]];
    axis.scale = static_cast<float>(scales[i]);
    if (crops) std::tie(axis.start, axis.end) = std::pair(region[i], region[i + axes.size()]);
    const float size = axis.scale * static_cast<float>(axis.extent);
    check(axis.scale > 0 && size <= kMostElements, "the axis {} of {} can't be scaled by {}", axes[i],
          x.shape(), axis.scale);
    axis.size =
        has_sizes && !keeps_ratio ? sizes[i] : static_cast<int64_t>(keeps_ratio ? std::round(size) : size);
  }
  return all;
}

Tensor resize(Call& c) {
  const Resizer resizer(c);
  const bool crops = resizer.mapping == "tf_crop_and_resize";
  const std::vector<ResizedAxis> axes = resized_axes(c, crops);
  const auto stays = [](const ResizedAxis& axis) {
    return axis.scale == 1 && axis.start == 0 && axis.end == 1;
  };
  Tensor x = c[0];
  if (x.dim() == 4 && x.numel() > 0 && is_floating(x.dtype()) && stays(axes[0]) && stays(axes[1]) &&
      resizer.is_as_in_pytorch(axes[2]) && resizer.is_as_in_pytorch(axes[3])) {
    return nn::interpolate(
        x, {.size = {axes[2].size, axes[3].size},
            .mode = resizer.mode == "linear" ? nn::Interpolation::bilinear : nn::Interpolation::nearest,
            .align_corners = resizer.mapping == "align_corners"});
  }
  // In the order of memory, so that images keep their channels last.
  const std::vector<int> order = memory_order({&x, 1}, x.shape());
  std::vector<int> back(order.size());
  x = x.permute(order);
  for (int dim = 0; dim < x.dim(); ++dim) {
    back[order[dim]] = dim;
    const ResizedAxis& axis = axes[order[dim]];
    if (stays(axis)) continue;
    Shape shape = x.shape();
    const auto middle = shape.begin() + dim;
    x = resizer.resize_lines(x.reshape({count_elements({shape.begin(), middle}), *middle,
                                        count_elements({middle + 1, shape.end()})}),
                             axis);
    if (crops) {
      std::vector<double> is_outside(axis.size);
      for (int64_t output = 0; output < axis.size; ++output) {
        const float source = resizer.source_of(output, axis);
        is_outside[output] = source < 0 || source > static_cast<float>(axis.extent - 1) ? 1 : 0;
      }
      x = x.masked_fill(Tensor::from(is_outside, {axis.size, 1}, {DType::boolean, c.device}),
                        c.get_float("extrapolation_value", 0));
    }
    *middle = axis.size;
    x = x.reshape(shape);
  }
  return x.permute(back);
}

Tensor sample_grid(Call& c) {
  const std::string_view mode = c.get_choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = c.get_choice("padding_mode", {"zeros", "border", "reflection"});
  using enum nn::Interpolation;
  using enum nn::GridPadding;
  return nn::grid_sample(c[0], c[1],
                         {mode == "nearest" ? nearest : (mode.ends_with("cubic") ? bicubic : bilinear),
                          padding == "zeros" ? zeros : (padding == "border" ? border : reflection),
                          c.get_flag("align_corners")});
}

Tensor affine_grid(Call& c) {
  const Shape sizes = c.at(1).read_ints();
  check_shape(sizes);
  const Tensor theta = c[0];
  const int axes = static_cast<int>(sizes.size()) - 2;
  check((axes == 2 || axes == 3) && theta.shape() == Shape{sizes[0], axes, axes + 1},
        "the matrices {} don't fit the size {}", theta.shape(), sizes);
  Shape shape(axes + 2, 1);
  std::tie(shape.front(), shape.back()) = std::pair(sizes[0], axes);
  Tensor grid = theta.select(2, axes).reshape(shape);
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t size = sizes[axis + 2];
    const Tensor twice_from_centre = 2 * places_along(size, axis + 1, axes + 2, c.device) + 1 - size;
    const Tensor coordinates =
        twice_from_centre / (c.get_flag("align_corners") ? std::max<int64_t>(size - 1, 1) : size);
    grid = grid + coordinates.to(theta.dtype()) * theta.select(2, axes - 1 - axis).reshape(shape);
  }
  return grid;
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", "thhh",
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
       "keep_aspect_ratio_policy mode nearest_mode",
       resize},
      {"GridSample", "tt", "align_corners mode padding_mode", sample_grid},
      {"AffineGrid", "th", "align_corners", affine_grid},
  };
}

}  // namespace wick::onnx
