#include <cmath>

#include <wick/core/graph/record.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/core/ops/resize.h>
#include <wick/kernels/pool/average_pool.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

using kernels::AverageAxis;

struct AveragePool {
  const char* name;
  Size2 size;  ///< Of the windows or, without options, of the output.
  std::optional<PoolOptions> options;
  Shape spreads_to;  ///< If it isn't empty, this is the pool's gradient, and these are its input's sizes.

  void list(Attributes& attributes) const {
    options ? list_pool(attributes, size, *options) : void(attributes.text("output", describe_size(size)));
  }

  kernels::AveragePool kernel_for(const Tensor& source) const {
    const Tensor images = spreads_to.empty() ? source : planned(spreads_to, {});
    check_images(name, images);
    const auto with_axes = [&](const AverageAxis& rows, const AverageAxis& columns) {
      return kernels::AveragePool{source.dtype(), source.size(0), source.size(1),
                                  rows,           columns,        !spreads_to.empty()};
    };
    if (options) {
      const auto [rows, columns] = slide(name, images, size, *options);
      return with_axes({rows, rows.output(), false}, {columns, columns.output(), false});
    }
    // Windows that divide the image evenly are ordinary ones, whose bounds cost less to find.
    const auto axis = [](int64_t extent, int outputs) {
      const auto window = static_cast<int>(extent / outputs);
      return AverageAxis{{static_cast<int>(extent), window, window}, outputs, extent % outputs != 0};
    };
    return with_axes(axis(images.size(2), size.height), axis(images.size(3), size.width));
  }

  Tensor describe(const Tensors& inputs) const {
    const kernels::AveragePool op = kernel_for(inputs[0]);
    return planned({op.batch, op.channels, op.target_height(), op.target_width()},
                   {op.dtype, inputs[0].device(), Layout::channels_last});
  }

  void compute(const Record& record) const {
    const Tensor source = channels_last(record.inputs[0]);
    kernels::AveragePool op = kernel_for(source);
    op.source = source.data();
    op.target = record.result().data();
    op.backward ? kernels::run(source.device(), kernels::AveragePoolGradient{op})
                : kernels::run(source.device(), op);
  }

  autograd::Backward derivative(const Record& record) const {
    const AveragePool reverse{name, size, options, spreads_to.empty() ? record.inputs[0].shape() : Shape()};
    return [reverse](const Tensor& gradient, autograd::Gradients& inputs) {
      inputs.add(0, call(reverse, gradient));
    };
  }
};

/// One axis of a pool with any options.
struct PoolAxis {
  PoolAxis(const char* name, const Tensor& images, int dim, Size2 sizes, const PoolOptions& options) {
    const auto along = [dim](Size2 both) { return dim == 2 ? both.height : both.width; };
    check_images(name, images);
    window = {static_cast<int>(images.size(dim)), along(sizes), along(options.stride.value_or(sizes)),
              along(options.padding), along(options.dilation)};
    check(std::min({window.size, window.stride, window.dilation}) > 0 &&
              std::max({window.size, window.stride, window.dilation}) <= 1 << 14 && window.padding >= 0 &&
              window.padding <= window.size / 2,
          "{}: the window, the stride and the dilation must lie from 1 to 16384, and the padding from 0 to "
          "half the window",
          name);
    const int room = window.input + 2 * window.padding - window.span();
    const int rounded = room + (options.ceil_mode ? window.stride - 1 : 0);
    check(rounded >= 0, "{}: a window that spans {} doesn't fit in the input {}", name, window.span(),
          images.shape());
    outputs = rounded / window.stride + 1;
    if (window.source(outputs - 1, 0) >= window.input) --outputs;  // No window starts in the padding.
    overhang = std::max(0, (outputs - 1) * window.stride - room);
  }

  Tensor starts(Device device) const {
    return Tensor::arange(outputs, {DType::int64, device}) * window.stride - window.padding;
  }

  /// What each window's sum is to be divided by.
  Tensor divisors(Device device, bool counts_padding) const {
    const int margin = counts_padding ? window.padding : 0;
    const Tensor first = starts(device);
    return (first + window.size).clamp_max(window.input + margin) - first.clamp_min(-margin);
  }

  kernels::Window window;
  int outputs;
  int overhang;  ///< How far the last window reaches beyond the padding.
};

}  // namespace

Tensor avg_pool2d(const Tensor& input, Size2 window, const PoolOptions& options) {
  if (input.dim() == 3) return avg_pool2d(input.unsqueeze(0), window, options).squeeze(0);
  check(options.dilation == 1, "avg_pool2d: an average takes no dilation");
  if (options.ceil_mode || !options.count_include_pad || options.divisor_override != 0) {
    const PoolAxis down("avg_pool2d", input, 2, window, options);
    const PoolAxis across("avg_pool2d", input, 3, window, options);
    const Tensor padded = pad(input.to(DType::float32), {0, across.overhang, 0, down.overhang});
    const Tensor means = avg_pool2d(padded, window, {options.stride, options.padding});
    const double taps = window.height * window.width;
    if (options.divisor_override != 0) return (means * (taps / options.divisor_override)).to(input.dtype());
    const auto divisors = [&](const PoolAxis& axis) {
      return axis.divisors(input.device(), options.count_include_pad);
    };
    return (means * (taps / (divisors(down).unsqueeze(1) * divisors(across)))).to(input.dtype());
  }
  return call(AveragePool{"avg_pool2d", window, options}, input);
}

Tensor adaptive_avg_pool2d(const Tensor& input, Size2 output) {
  if (input.dim() == 3) return adaptive_avg_pool2d(input.unsqueeze(0), output).squeeze(0);
  check(output.height > 0 && output.width > 0,
        "adaptive_avg_pool2d: the output's size must be positive, but is {}×{}", output.height, output.width);
  // On the CPU a mean shares one image among threads, takes any layout, and needn't store its gradient.
  check_images("adaptive_avg_pool2d", input);
  if (output == 1 && input.device() == Device::cpu && input.numel() > 0) return input.mean({2, 3}, true);
  return call(AveragePool{"adaptive_avg_pool2d", output}, input);
}

Tensor max_pool2d(Tensor input, Size2 window, const PoolOptions& options) {
  if (input.dim() == 3) return max_pool2d(input.unsqueeze(0), window, options).squeeze(0);
  if (options.dilation != 1)
    return max_pool2d_with_indices(input, window, options).values.contiguous(Layout::channels_last);
  if (!options.ceil_mode) return epilogue(std::move(input), {.max_pool = {{window, options}}});
  const PoolAxis rows("max_pool2d", input, 2, window, options);
  const PoolAxis columns("max_pool2d", input, 3, window, options);
  if (rows.overhang + columns.overhang > 0)
    input = pad(input, {0, columns.overhang, 0, rows.overhang}, {.value = -INFINITY});
  return max_pool2d(std::move(input), window, {options.stride, options.padding});
}

ValuesAndIndices max_pool2d_with_indices(const Tensor& input, Size2 window, const PoolOptions& options) {
  if (input.dim() == 3) {
    const auto [values, indices] = max_pool2d_with_indices(input.unsqueeze(0), window, options);
    return {values.squeeze(0), indices.squeeze(0)};
  }
  const PoolAxis rows("max_pool2d", input, 2, window, options);
  const PoolAxis columns("max_pool2d", input, 3, window, options);
  // A tap in the padding reads the window's nearest real tap again, which changes no winner.
  const auto taps_along = [&](const PoolAxis& axis) {
    const kernels::Window& along = axis.window;
    const Tensor starts = axis.starts(input.device()).unsqueeze(1);
    const auto steps_to = [&](int coordinate) { return (coordinate - starts) / along.dilation; };
    const Tensor taps = Tensor::arange(along.size, {.device = input.device()})
                            .clamp(steps_to(0).ceil(), steps_to(along.input - 1).floor());
    return (starts + taps.to(DType::int64) * along.dilation).clamp(0, along.input - 1);
  };
  const Tensor places = taps_along(rows).view({rows.outputs, 1, window.height, 1}) * input.size(3) +
                        taps_along(columns).view({columns.outputs, 1, window.width});
  const Shape windows{input.size(0), input.size(1), rows.outputs, columns.outputs,
                      int64_t{window.height} * window.width};
  const auto [values, taps] = input.flatten(2).index_select(2, places.flatten()).view(windows).max(-1, true);
  return {values.squeeze(-1), places.flatten(2).expand(windows).gather(-1, taps).squeeze(-1)};
}

}  // namespace wick::nn
