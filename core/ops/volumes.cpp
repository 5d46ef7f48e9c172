// Convolutions of volumes, and pools of sequences and volumes, as those of images. A volume whose channels
// vary fastest is a batch of planes, and also an image whose rows are those planes, without a copy.
#include <algorithm>
#include <array>

#include <wick/core/graph/record.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/resize.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {
namespace {

/// Throws unless the input has channels and then one axis, or three, and perhaps a batch before them.
void check_axes(const char* name, const Tensor& input, int axes) {
  check_floating(name, input);
  check(input.dim() == axes + 1 || input.dim() == axes + 2,
        "{}: the input must be [batch, channels, {}], but is {}", name,
        axes == 1 ? "length" : "depth, height, width", input.shape());
}

/// Throws unless a window fits a dimension, or with `ceil_mode` nearly fits. The images' own checks come
/// after it.
void check_window(const char* name, const Tensor& input, int dim, int64_t size, int stride, int64_t padding,
                  int dilation, bool ceil_mode = false) {
  check(size > 0 && stride > 0 && dilation > 0 && padding >= 0,
        "{}: the window, the stride and the dilation must be positive, and the padding at least 0", name);
  const int64_t span = (size - 1) * dilation + 1;
  check(input.size(dim) > 0 && span <= input.size(dim) + padding + (ceil_mode ? stride - 1 : 0),
        "{}: a window that spans {} doesn't fit in dimension {} of the input {}", name, span,
        input.dim() + dim, input.shape());
}

/// One axis of a pool, checked.
Pool1dOptions pool_axis(const char* name, const Tensor& input, int dim, int window, Pool1dOptions options) {
  options.stride = options.stride.value_or(window);
  check_window(name, input, dim, window, *options.stride, 2L * options.padding, options.dilation,
               options.ceil_mode);
  check(options.padding <= window / 2, "{}: the padding, {}, must be at most half the window, {}", name,
        options.padding, window);
  return options;
}

/// The options of images, from those down and across.
PoolOptions pool_of_axes(const Pool1dOptions& down, const Pool1dOptions& across, const auto& both) {
  return {Size2(down.stride.value_or(1), across.stride.value_or(1)),
          {down.padding, across.padding},
          both.ceil_mode,
          {down.dilation, across.dilation},
          both.count_include_pad,
          both.divisor_override};
}

PoolOptions sequence_pool(const char* name, const Tensor& input, int window, const Pool1dOptions& options) {
  check_axes(name, input, 1);
  return pool_of_axes({}, pool_axis(name, input, -1, window, options), options);
}

/// A pool of each plane, and then one through the planes.
struct VolumePool {
  VolumePool(const char* name, const Tensor& input, Size3 window, const Pool3dOptions& options)
      : plane_window(window.height, window.width), depth_window(window.depth, 1) {
    check_axes(name, input, 3);
    const auto along = [&](int dim, int Size3::* axis) {
      return pool_axis(name, input, dim, window.*axis,
                       {options.stride.value_or(window).*axis, options.padding.*axis, options.ceil_mode,
                        options.dilation.*axis});
    };
    plane = pool_of_axes(along(-2, &Size3::height), along(-1, &Size3::width), options);
    depth = pool_of_axes(along(-3, &Size3::depth), {}, options);
    if (depth.divisor_override != 0) depth.divisor_override = 1;
  }

  Size2 plane_window, depth_window;
  PoolOptions plane, depth;
};

/// [N, C, D, H, W], or the same without N, as [N × D, C, H, W].
Tensor as_planes(const Tensor& volumes) {
  return (volumes.dim() == 4 ? volumes.unsqueeze(0) : volumes)
      .permute({0, 2, 3, 4, 1})
      .flatten(0, 1)
      .permute({0, 3, 1, 2});
}

/// The reverse, for planes that were made of these volumes.
Tensor as_volumes(const Tensor& planes, const Tensor& volumes, int64_t depth) {
  Shape shape = planes.shape();
  shape[0] = depth;
  if (volumes.dim() == 5) shape.insert(shape.begin(), volumes.size(0));
  return planes.view(shape).transpose(-4, -3);
}

/// Such planes as images [N, C, D, H × W].
Tensor as_rows(const Tensor& planes, const Tensor& volumes) {
  return as_volumes(planes, volumes, volumes.size(-3)).flatten(-2);
}

/// The reverse, for rows that were made of these planes.
Tensor rows_as_volumes(const Tensor& rows, const Tensor& planes) {
  Shape shape = rows.shape();
  shape.back() = planes.size(2);
  shape.push_back(planes.size(3));
  return rows.view(shape);
}

}  // namespace

// The planes that a window reads become the channels of one image, so this is a single convolution of images.
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv3dOptions& options) {
  constexpr const char* name = "conv3d";
  check_axes(name, input, 3);
  product_dtype(name, input, weight);
  check(weight.dim() == 5 && weight.numel() > 0 && options.groups > 0 &&
            weight.size(0) % options.groups == 0 && weight.size(1) * options.groups == input.size(-4),
        "{}: the input {} in {} groups needs a weight [a multiple of the groups, {} / groups, depth, height, "
        "width], but got {}",
        name, input.shape(), options.groups, input.size(-4), weight.shape());
  check_per_channel(name, "bias", bias, input, weight.size(0));
  const auto along = [&](int dim, int Size3::* axis) {
    const ConvPadding padding(name, options.padding.*axis, weight.size(dim), options.stride.*axis,
                              options.dilation.*axis);
    check_window(name, input, dim, weight.size(dim), options.stride.*axis, 2L * padding.both + padding.extra,
                 options.dilation.*axis);
    return padding;
  };
  const std::array padding{along(-3, &Size3::depth), along(-2, &Size3::height), along(-1, &Size3::width)};
  const Shape added{
      0, 0, 0, padding[2].extra, 0, padding[1].extra, padding[0].both, padding[0].both + padding[0].extra};
  Tensor x = (input.dim() == 4 ? input.unsqueeze(0) : input).permute({0, 2, 3, 4, 1});
  x = added == Shape(8) ? x.contiguous() : pad(x, added);

  const int64_t taps = weight.size(2);
  const int64_t starts = x.size(1) - (taps - 1) * options.dilation.depth;
  x = x.view({x.size(0), x.size(1), x.size(2), x.size(3), options.groups, weight.size(1)});
  Tensors planes;
  for (int64_t first = 0; std::ssize(planes) < taps; first += options.dilation.depth)
    planes.push_back(x.slice(1, first, first + starts, options.stride.depth));
  const Tensor images =
      (taps == 1 ? planes[0] : cat(planes, -1)).flatten(4).flatten(0, 1).permute({0, 3, 1, 2});
  const Tensor filters = weight.permute({0, 3, 4, 2, 1}).flatten(3).permute({0, 3, 1, 2});
  const ConvOptions planar{{options.stride.height, options.stride.width},
                           {padding[1].both, padding[2].both},
                           {options.dilation.height, options.dilation.width},
                           options.groups};
  return as_volumes(conv2d(images, filters, bias, planar), input, planes[0].size(1));
}

Tensor max_pool1d(const Tensor& input, int window, const Pool1dOptions& options) {
  const PoolOptions planar = sequence_pool("max_pool1d", input, window, options);
  return max_pool2d(input.unsqueeze(-2), {1, window}, planar).squeeze(-2);
}

ValuesAndIndices max_pool1d_with_indices(const Tensor& input, int window, const Pool1dOptions& options) {
  const PoolOptions planar = sequence_pool("max_pool1d", input, window, options);
  const auto [values, indices] = max_pool2d_with_indices(input.unsqueeze(-2), {1, window}, planar);
  return {values.squeeze(-2), indices.squeeze(-2)};
}

Tensor avg_pool1d(const Tensor& input, int window, const Pool1dOptions& options) {
  const PoolOptions planar = sequence_pool("avg_pool1d", input, window, options);
  return avg_pool2d(input.unsqueeze(-2), {1, window}, planar).squeeze(-2);
}

Tensor adaptive_avg_pool1d(const Tensor& input, int output) {
  check_axes("adaptive_avg_pool1d", input, 1);
  check(output > 0, "adaptive_avg_pool1d: the output's size must be positive, but is {}", output);
  return adaptive_avg_pool2d(input.unsqueeze(-2), {1, output}).squeeze(-2);
}

Tensor max_pool3d(const Tensor& input, Size3 window, const Pool3dOptions& options) {
  const VolumePool pool("max_pool3d", input, window, options);
  const Tensor planes = max_pool2d(as_planes(input), pool.plane_window, pool.plane);
  return rows_as_volumes(max_pool2d(as_rows(planes, input), pool.depth_window, pool.depth), planes);
}

ValuesAndIndices max_pool3d_with_indices(const Tensor& input, Size3 window, const Pool3dOptions& options) {
  const VolumePool pool("max_pool3d", input, window, options);
  const auto [planes, in_planes] = max_pool2d_with_indices(as_planes(input), pool.plane_window, pool.plane);
  const auto [rows, in_rows] = max_pool2d_with_indices(as_rows(planes, input), pool.depth_window, pool.depth);
  const Tensor starts =
      Tensor::arange(input.size(-3), in_planes.options()) * (input.size(-2) * input.size(-1));
  const Tensor places =
      (as_rows(in_planes, input) + starts.unsqueeze(1)).flatten(-2).gather(-1, in_rows.flatten(-2));
  return {rows_as_volumes(rows, planes), rows_as_volumes(places.view(rows.shape()), planes)};
}

Tensor avg_pool3d(const Tensor& input, Size3 window, const Pool3dOptions& options) {
  const VolumePool pool("avg_pool3d", input, window, options);
  const Tensor planes = avg_pool2d(as_planes(input), pool.plane_window, pool.plane);
  return rows_as_volumes(avg_pool2d(as_rows(planes, input), pool.depth_window, pool.depth), planes);
}

Tensor adaptive_avg_pool3d(const Tensor& input, Size3 output) {
  check_axes("adaptive_avg_pool3d", input, 3);
  check(std::min({output.depth, output.height, output.width}) > 0,
        "adaptive_avg_pool3d: the output's size must be positive, but is {}×{}×{}", output.depth,
        output.height, output.width);
  const Tensor planes = adaptive_avg_pool2d(as_planes(input), {output.height, output.width});
  return rows_as_volumes(
      adaptive_avg_pool2d(as_rows(planes, input), {output.depth, output.height * output.width}), planes);
}

}  // namespace wick::nn
