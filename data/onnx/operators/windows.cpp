// Convolutions and pools.
#include <algorithm>
#include <cmath>

#include <wick/core/ops/functional.h>
#include <wick/core/ops/resize.h>
#include <wick/core/shape.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::onnx {
namespace {

/// How a window slides along each axis after the channels.
struct Windows {
  Windows(const Call& c, Shape sizes) : kernel(std::move(sizes)), axes(c.at(0).tensor.dim() - 2) {
    const Shape& shape = c.at(0).tensor.shape();
    check(axes >= 1 && axes <= 3,
          "wick doesn't support the input {}; it takes one to three axes after the channels", shape);
    const auto checked = [&](const char* name, Shape numbers, int each, int64_t least) {
      const auto is_allowed = [&](int64_t number) { return number >= least && number <= 1 << 14; };
      check(std::ssize(numbers) == each * axes && std::ranges::all_of(numbers, is_allowed),
            "its {} must be {} numbers from {} to 16384, but are {}", name, each * axes, least, numbers);
      return numbers;
    };
    const auto attribute = [&](const char* name, int each, int64_t least) {
      return checked(name, c.get_ints(name, Shape(each * axes, least)), each, least);
    };
    checked("kernel's sizes", kernel, 1, 1);
    check(c.get_ints("kernel_shape", kernel) == kernel, "its kernel_shape isn't that of its weight");
    extents.assign(shape.begin() + 2, shape.end());
    strides = attribute("strides", 1, 1);
    dilations = attribute("dilations", 1, 1);
    output_padding = attribute("output_padding", 1, 0);
    mode = c.get_choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
    const Shape pads = mode == "NOTSET" ? attribute("pads", 2, 0) : Shape(2L * axes);
    before.assign(pads.begin(), pads.begin() + axes);
    after.assign(pads.begin() + axes, pads.end());
    for (int axis = 0; axis < axes && mode.starts_with("SAME"); ++axis)
      share_padding(
          axis, std::max<int64_t>(reach(axis, ceil_div(extents[axis], strides[axis])) - extents[axis], 0));
  }

  int64_t span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// How far a number of windows reach.
  int64_t reach(int axis, int64_t count) const { return (count - 1) * strides[axis] + span(axis); }

  /// What is negative goes to the end.
  void share_padding(int axis, int64_t total) {
    const int64_t cut = std::max<int64_t>(total, 0);
    before[axis] = mode == "SAME_UPPER" ? cut / 2 : cut - cut / 2;
    after[axis] = total - before[axis];
  }

  /// wick's own padding is the same on both sides. This moves as much as it can into that, and returns it.
  Shape take_even_padding(bool is_pool) {
    Shape even(axes);
    for (int axis = 0; axis < axes; ++axis) {
      even[axis] =
          std::clamp<int64_t>(std::min(before[axis], after[axis]), 0, is_pool ? kernel[axis] / 2 : 1 << 14);
      before[axis] -= even[axis];
      after[axis] -= even[axis];
    }
    return even;
  }

  /// Adds the padding or, with a sign of -1, cuts it off.
  Tensor padded(Tensor x, double value = 0, int sign = 1) const {
    Shape from_last;
    for (int axis = axes - 1; axis >= 0; --axis)
      from_last.insert(from_last.end(), {sign * before[axis], sign * after[axis]});
    return from_last == Shape(from_last.size()) ? std::move(x) : nn::pad(x, from_last, {.value = value});
  }

  /// Adds the padding that a pool's last window needs under ceil_mode. No window starts in the padding.
  void make_room_for_pool(const Call& c) {
    for (int axis = 0; axis < axes; ++axis) {
      check(std::max(before[axis], after[axis]) < span(axis), "its pads must be smaller than its window");
      if (!c.get_flag("ceil_mode") || mode != "NOTSET") continue;
      const int64_t known = before[axis] + extents[axis];
      int64_t count = ceil_div(std::max<int64_t>(known + after[axis] - span(axis), 0), strides[axis]) + 1;
      if ((count - 1) * strides[axis] >= known) --count;
      after[axis] = std::max(after[axis], reach(axis, count) - known);
    }
  }

  Shape kernel, extents, strides, dilations, before, after, output_padding;
  int axes;
  std::string_view mode;
};

/// Numbers for each axis as wick's options take them. An image of one row stands for a sequence.
template <class Size>
Size as_size(const Shape& numbers, int for_row = 1) {
  const auto from_last = [&](int place) { return static_cast<int>(numbers.end()[-place]); };
  if constexpr (std::is_same_v<Size, nn::Size3>) {
    return {from_last(3), from_last(2), from_last(1)};
  } else {
    return {numbers.size() == 1 ? for_row : from_last(2), from_last(1)};
  }
}

Tensor as_image(const Tensor& x) { return x.dim() == 3 ? x.unsqueeze(2) : x; }

Windows windows_of_weight(const Call& c) {
  const Shape& shape = c.at(1).tensor.shape();
  check(shape.size() > 2, "the weight {} has no kernel", shape);
  return {c, {shape.begin() + 2, shape.end()}};
}

int groups_of(const Call& c) { return static_cast<int>(checked_size("group", c.get_int("group", 1), 1)); }

Tensor convolve(const Call& c, const Tensor& bias) {
  Windows w = windows_of_weight(c);
  const Shape even = w.take_even_padding(false);
  const auto options = [&]<class Size>(Size) {
    return nn::ConvOptionsFor<Size>{as_size<Size>(w.strides), as_size<Size>(even, 0),
                                    as_size<Size>(w.dilations), groups_of(c)};
  };
  if (w.axes == 3) return nn::conv3d(w.padded(c[0]), c[1], bias, options(nn::Size3(0)));
  const Tensor y = nn::conv2d(as_image(w.padded(c[0])), as_image(c[1]), bias, options(nn::Size2(0)));
  return w.axes == 1 ? y.squeeze(2) : y;
}

/// Exporters fold BatchNorm into the convolution. But it is BatchNorm's pass that adds a residual while the
/// convolution's pixels are in the cache, so predictions get one back that changes nothing.
Tensor convolve_and_add(Call& c) {
  const Tensor& weight = c.at(1).tensor;
  if (grad_enabled() || weight.dim() != 4 || c.at(3).tensor.dim() != 4 || c.at(3).tensor.size(2) == 1)
    return c.run_parts();
  const nn::BatchNormArguments unchanged{
      .running_mean = Tensor::zeros({weight.size(0)}, {.device = c.device}),
      .running_var = Tensor::ones({weight.size(0)}, {.device = c.device}),
      .bias = c.optional(2),
      .eps = 0};
  return nn::batch_norm(convolve(c, {}), unchanged) + c[3];
}

Tensor convolve_transposed(Call& c) {
  Windows w = windows_of_weight(c);
  check(w.axes < 3, "wick doesn't support three axes after the channels");
  const Shape wanted = c.get_ints("output_shape");
  check(wanted.empty() || std::ssize(wanted) >= w.axes, "its output_shape {} lacks sizes", wanted);
  for (int axis = 0; axis < w.axes && (!wanted.empty() || w.mode.starts_with("SAME")); ++axis) {
    const int64_t size = wanted.empty() ? w.extents[axis] * w.strides[axis]
                                        : checked_size("an output's size", wanted.end()[axis - w.axes]);
    w.share_padding(axis, w.reach(axis, w.extents[axis]) + w.output_padding[axis] - size);
  }
  const Shape even = w.take_even_padding(false);
  // Where the output grows at its end, the bias must come after that.
  const bool grows = std::ranges::min(w.after) < 0;
  Shape added = w.output_padding;
  for (int axis = 0; axis < w.axes; ++axis) {
    const int64_t taken =
        std::clamp<int64_t>(-w.after[axis], 0, std::max<int64_t>(w.strides[axis] - 1 - added[axis], 0));
    added[axis] += taken;
    w.after[axis] += taken;
  }
  using nn::Size2;
  const nn::ConvTransposeOptions options{as_size<Size2>(w.strides), as_size<Size2>(even, 0),
                                         as_size<Size2>(added, 0), as_size<Size2>(w.dilations), groups_of(c)};
  Tensor y = nn::conv_transpose2d(as_image(c[0]), as_image(c[1]), grows ? Tensor() : c.optional(2), options);
  y = w.padded(w.axes == 1 ? y.squeeze(2) : y, 0, -1);
  return grows && c.has(2) ? y + c[2].reshape(w.axes == 1 ? Shape{-1, 1} : Shape{-1, 1, 1}) : y;
}

template <class Size>
nn::PoolOptionsFor<Size> pool_options(const Windows& w, const Shape& even) {
  return {as_size<Size>(w.strides), as_size<Size>(even, 0), false, as_size<Size>(w.dilations)};
}

Tensors max_pool(Call& c) {
  using nn::Size2, nn::Size3;
  c.types = {c.type(), ElementType::int64};
  Windows w(c, c.get_ints("kernel_shape"));
  w.make_room_for_pool(c);
  // wick's dilated pool would take an element from outside for a window that holds only padding.
  const Shape even = std::ranges::max(w.dilations) > 1 ? Shape(w.axes) : w.take_even_padding(true);
  const DType dtype = c.at(0).tensor.dtype();
  const Tensor x = as_image(w.padded(c[0].to(is_floating(dtype) ? dtype : DType::float32), -INFINITY));
  const auto restored = [&](const Tensor& y) { return w.axes == 1 ? y.squeeze(2) : y; };
  if (c.outputs == 1) {
    return {restored(w.axes == 3 ? nn::max_pool3d(x, as_size<Size3>(w.kernel), pool_options<Size3>(w, even))
                                 : nn::max_pool2d(x, as_size<Size2>(w.kernel), pool_options<Size2>(w, even)))
                .to(dtype)};
  }
  const auto [values, in_padded] =
      w.axes == 3 ? nn::max_pool3d_with_indices(x, as_size<Size3>(w.kernel), pool_options<Size3>(w, even))
                  : nn::max_pool2d_with_indices(x, as_size<Size2>(w.kernel), pool_options<Size2>(w, even));
  // ONNX numbers the whole tensor's elements, with each image's axes in either order.
  const Tensor& given = c.at(0).tensor;
  std::vector<int> order = every_axis(given.dim());
  if (c.get_flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  const Tensor numbers =
      places_along(given.numel(), 0, 1, c.device).view(given.permute(order).shape()).permute(order);
  const Tensor indices = w.padded(numbers).flatten(2).gather(2, in_padded.flatten(2)).reshape(values.shape());
  return {restored(values).to(dtype), restored(indices)};
}

/// The mean of each window, in which padding counts as zeros.
Tensor window_means(Windows w, Tensor x) {
  using nn::Size2, nn::Size3;
  if (std::ranges::max(w.dilations) > 1) {
    x = w.padded(x);
    for (int axis = 0; axis < w.axes; ++axis)
      x = x.unfold(axis + 2, w.span(axis), w.strides[axis])
              .slice(-1, 0, INT64_MAX, w.dilations[axis])
              .mean(-1);
    return x;
  }
  const Shape even = w.take_even_padding(true);
  if (w.axes == 3) return nn::avg_pool3d(w.padded(x), as_size<Size3>(w.kernel), pool_options<Size3>(w, even));
  x = nn::avg_pool2d(as_image(w.padded(x)), as_size<Size2>(w.kernel), pool_options<Size2>(w, even));
  return w.axes == 1 ? x.squeeze(2) : x;
}

Tensor average_pool(Call& c) {
  const Windows given(c, c.get_ints("kernel_shape"));
  Windows w = given;
  w.make_room_for_pool(c);
  // The same pool of ones tells which share of each window counts.
  Windows of_ones = w;
  Shape counted{1, 1};
  for (int axis = 0; axis < w.axes; ++axis) {
    const int64_t counts_padding = c.get_flag("count_include_pad") ? 1 : 0;
    counted.push_back(w.extents[axis] + counts_padding * (given.before[axis] + given.after[axis]));
    of_ones.before[axis] -= counts_padding * given.before[axis];
    of_ones.after[axis] -= counts_padding * given.after[axis];
  }
  Tensor means = window_means(w, c[0]);
  if (of_ones.before == Shape(w.axes) && of_ones.after == Shape(w.axes)) return means;
  const Tensor shares = window_means(of_ones, Tensor::ones(counted, {means.dtype(), c.device}));
  return std::move(means) / shares;
}

Tensor norm_pool(Call& c) {
  Windows w(c, c.get_ints("kernel_shape"));
  w.make_room_for_pool(c);
  const auto p = static_cast<double>(c.get_int("p", 2));
  return (window_means(w, c[0].abs().pow(p)) * count_elements(w.kernel)).pow(1 / p);
}

std::vector<int> image_axes(const Call& c) {
  const std::vector<int> all = every_axis(c.at(0).tensor.dim());
  check(all.size() > 2, "the input {} has no axes after its channels", c.at(0).tensor.shape());
  return {all.begin() + 2, all.end()};
}

Tensor global_average(Call& c) {
  return c[0].dim() == 4 ? nn::adaptive_avg_pool2d(c[0], 1) : c[0].mean(image_axes(c), true);
}

Tensor normalize_locally(Call& c) {
  const int64_t size = checked_size("size", c.get_int("size"), 1);
  Shape from_last(2 * image_axes(c).size());
  from_last.insert(from_last.end(), {(size - 1) / 2, size / 2});
  const Tensor means = nn::pad(c[0].square(), from_last).unfold(1, size, 1).mean(-1);
  return c[0] / (c.get_float("bias", 1) + c.get_float("alpha", 1e-4) * means).pow(c.get_float("beta", 0.75));
}

}  // namespace

Operators window_operators() {
  return {
      {"Conv", "tfw", "auto_pad dilations group kernel_shape pads strides",
       [](Call& c) { return convolve(c, c.optional(2)); }},
      {"wick.ConvAdd", "tfwt", "", convolve_and_add},
      {"ConvTranspose", "tfw",
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides", convolve_transposed},
      {"MaxPool", "t", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", max_pool},
      {"AveragePool", "t", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       average_pool},
      {"LpPool", "t", "auto_pad ceil_mode dilations kernel_shape p pads strides", norm_pool},
      {"GlobalAveragePool", "t", "", global_average},
      {"GlobalMaxPool", "t", "", [](Call& c) { return c[0].amax(image_axes(c), true); }},
      {"GlobalLpPool", "t", "p",
       [](Call& c) { return c[0].norm(image_axes(c), true, static_cast<double>(c.get_int("p", 2))); }},
      {"LRN", "t", "alpha beta bias size", normalize_locally},
  };
}

}  // namespace wick::onnx
