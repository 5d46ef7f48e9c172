#include <wick/core/engine/anomaly.h>
#include <wick/core/engine/background.h>
#include <wick/core/engine/node.h>
#include <wick/core/engine/unstored.h>
#include <wick/core/engine/weight_cast.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/neighbours.h>
#include <wick/core/ops/resize.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/conv/cpu.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

using autograd::Saved;

kernels::ConvShape conv_shape(const char* name, const Tensor& input, const Tensor& weight,
                              const ConvOptions& options) {
  check(weight.dim() == 4 && weight.numel() > 0,
        "{}: the weight must be [out_channels, in_channels / groups, height, width], but is {}", name,
        weight.shape());
  const Size2 kernel(static_cast<int>(weight.size(2)), static_cast<int>(weight.size(3)));
  const auto [rows, columns] = slide(name, input, kernel, options.stride, options.padding, options.dilation);
  check(options.groups > 0 && weight.size(0) % options.groups == 0,
        "{}: the {} filters of the weight {} can't form {} groups", name, weight.size(0), weight.shape(),
        options.groups);
  check(input.size(1) == weight.size(1) * options.groups,
        "{}: the input {} has {} channels, but the weight {} expects {}", name, input.shape(), input.size(1),
        weight.shape(), weight.size(1) * options.groups);
  return {.dtype = product_dtype(name, input, weight),
          .batch = static_cast<int>(input.size(0)),
          .in_channels = static_cast<int>(input.size(1)),
          .out_channels = static_cast<int>(weight.size(0)),
          .groups = options.groups,
          .rows = rows,
          .columns = columns};
}

kernels::ConvShape transposed_shape(const Tensor& input, const Tensor& weight,
                                    const ConvTransposeOptions& options) {
  constexpr const char* name = "conv_transpose2d";
  check_images(name, input);
  check(weight.dim() == 4 && weight.size(0) == input.size(1) && options.groups > 0,
        "{}: the input {} needs a weight [{}, out_channels / groups, height, width] and at least one group, "
        "but got {} and {}",
        name, input.shape(), input.size(1), weight.shape(), options.groups);
  const auto extent = [&](int dim, int Size2::* axis) {
    const int extra = options.output_padding.*axis;
    check(extra >= 0 && extra < std::max(options.stride.*axis, options.dilation.*axis),
          "{}: the output's padding, {}, must be less than the stride or the dilation", name,
          describe_size(options.output_padding));
    const int64_t size = (input.size(dim) - 1) * options.stride.*axis +
                         (weight.size(dim) - 1) * options.dilation.*axis + 1 + extra -
                         int64_t{2} * options.padding.*axis;
    check(size > 0, "{}: a padding of {} leaves nothing of the output", name, describe_size(options.padding));
    return size;
  };
  const Shape output{input.size(0), weight.size(1) * options.groups, extent(2, &Size2::height),
                     extent(3, &Size2::width)};
  check_shape(output);
  return conv_shape(name, restrided(input, output, Shape(4)), weight,
                    {options.stride, options.padding, options.dilation, options.groups});
}

/// The differentiable inputs, in the order in which they are recorded.
enum ConvInput : uint8_t { kImages, kFilters, kSummedBias };

/// Whether to pass pixels between sources and sinks, rather than run the three operations of either device.
bool streams(const kernels::ConvShape& shape, Device device) {
  return device == Device::cpu && !is_empty(shape);
}

void backward_in_one_pass(const kernels::ConvShape& shape, const Tensor& x, const Tensor& w, const Tensor& dy,
                          autograd::Gradients& inputs) {
  const Range range("conv_gradients");
  const auto input = pixels_of(x);
  const auto output_gradient = pixels_of(dy);
  kernels::ConvGradients op{.shape = shape,
                            .output_gradient = *output_gradient,
                            .input = input.get(),
                            .weight = w.data(),
                            .bias_gradient = channel_target(inputs, kSummedBias)};
  if (inputs.wanted(kFilters)) {
    const auto [dw, accumulate] = inputs.target(kFilters, Layout::channels_last);
    op.weight_gradient = dw.data<float>();
    op.accumulate = accumulate;
  }
  if (!inputs.wanted(kImages)) return op.run();

  Tensor dx = empty_like(x, x.shape());
  const auto sink = as_unstored(x) != nullptr
                        ? as_unstored(x)->gradient_sink(dx.data())
                        : std::make_unique<kernels::StoredSink>(dx.dtype(), dx.data(), shape.in_channels);
  op.input_gradient = sink.get();
  op.run();
  inputs.add(kImages, std::move(dx));
}

void write_filters_gradient(const kernels::ConvShape& shape, const Tensor& x, const Tensor& dy,
                            autograd::Gradients& inputs) {
  if (!inputs.wanted(kFilters)) return;
  autograd::write_gradient(
      inputs, kFilters, Layout::channels_last, {x, dy}, [&](const autograd::Gradients::Target& dw) {
        kernels::run(dy.device(),
                     kernels::ConvWeightGradient{shape, x.data(), dy.data(), dw.tensor.data<float>(),
                                                 dw.accumulate, autograd::deferred_widening()});
      });
}

void backward(const kernels::ConvShape& shape, const Tensor& x, const Tensor& w, const Tensor& dy,
              autograd::Gradients& inputs) {
  if (streams(shape, dy.device())) return backward_in_one_pass(shape, x, w, dy, inputs);
  write_filters_gradient(shape, x, dy, inputs);
  if (inputs.wanted(kImages)) {
    // Where a residual path has left a gradient already, adding to it here saves a pass of its own.
    Tensor dx = autograd::take_gradient_so_far(kImages, shape.dtype, Layout::channels_last);
    const bool accumulate = dx.defined();
    if (!accumulate) dx = empty_like(dy, x.shape());
    kernels::run(dy.device(), kernels::ConvInputGradient{shape, dy.data(), w.data(), dx.data(), accumulate});
    inputs.add(kImages, std::move(dx));
  }
}

}  // namespace

Tensor start_conv2d(const Tensor& input, const Tensor& weight, Tensor& bias, const ConvOptions& options,
                    Neighbours& next) {
  const kernels::ConvShape shape = conv_shape("conv2d", input, weight, options);
  const Tensor images =
      as_unstored(input) != nullptr ? input.detach() : channels_last(input.detach().to(shape.dtype));
  const Tensor filters = channels_last(cast_weight(weight, shape.dtype));
  Tensor output =
      empty_like(filters, {shape.batch, shape.out_channels, shape.rows.output(), shape.columns.output()});
  bias = per_channel("conv2d", "bias", bias, output, shape.out_channels);

  Tensor summed_bias;
  if (streams(shape, input.device()) && !autograd::detecting_anomalies()) {
    next.convolve = [=](kernels::PixelSink& sink) {
      const Range range(kernels::ConvForward::name);
      kernels::Convolution{shape, *pixels_of(images), filters.data(), sink}.run();
    };
    if (bias.defined()) summed_bias = std::exchange(bias, bias.detach());
  } else {
    kernels::run(input.device(), kernels::ConvForward{shape, images.data(), filters.data(), output.data()});
  }
  return autograd::record_builtin(
      "conv2d", std::move(output), {input, weight, summed_bias},
      [shape, x = Saved(images), w = Saved(filters)](const Tensor& gradient, autograd::Gradients& inputs) {
        backward(shape, *x, *w, channels_last(gradient), inputs);
      });
}

void store_input(const Tensor& input, const Neighbours& neighbours) {
  if (!neighbours.convolve) return;
  kernels::StoredSink sink(input.dtype(), input.data(), input.size(1));
  neighbours.convolve(sink);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (input.dim() == 3) return conv2d(input.unsqueeze(0), weight, bias, options).squeeze(0);
  Epilogue steps{.bias = bias};
  Neighbours neighbours;
  Tensor output = start_conv2d(input, weight, steps.bias, options, neighbours);
  return epilogue(std::move(output), steps, neighbours);
}

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv1dOptions& options) {
  check((input.dim() == 2 || input.dim() == 3) && weight.dim() == 3,
        "conv1d: the input must be [batch, channels, length] and the weight [out_channels, in_channels / "
        "groups, length], but they are {} and {}",
        input.shape(), weight.shape());
  const ConvOptions planar{{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups};
  return conv2d(input.unsqueeze(-2), weight.unsqueeze(2), bias, planar).squeeze(-2);
}

// It is the input's gradient of the convolution that leads from its output back to its input.
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  if (input.dim() == 3) return conv_transpose2d(input.unsqueeze(0), weight, bias, options).squeeze(0);
  const kernels::ConvShape shape = transposed_shape(input, weight, options);
  // An output's padding as large as the stride makes room for windows that the input doesn't have.
  const Shape missing{0, shape.columns.output() - input.size(3), 0, shape.rows.output() - input.size(2)};
  const Tensor padded = missing == Shape(4) ? input : pad(input, missing);
  const Tensor images = channels_last(padded.detach().to(shape.dtype));
  const Tensor filters = channels_last(cast_weight(weight, shape.dtype));
  Tensor output = empty_like(images, {shape.batch, shape.in_channels, shape.rows.input, shape.columns.input});
  kernels::run(input.device(),
               kernels::ConvInputGradient{shape, images.data(), filters.data(), output.data()});

  auto transposed_backward = [shape, x = Saved(images), w = Saved(filters)](const Tensor& gradient,
                                                                            autograd::Gradients& inputs) {
    const Tensor dy = channels_last(gradient);
    write_filters_gradient(shape, dy, *x, inputs);
    if (!inputs.wanted(kImages)) return;
    Tensor dx = empty_like(dy, x->shape());
    kernels::run(dy.device(), kernels::ConvForward{shape, dy.data(), w->data(), dx.data()});
    inputs.add(kImages, std::move(dx));
  };
  output = autograd::record_builtin("conv_transpose2d", std::move(output), {padded, weight},
                                    std::move(transposed_backward));
  const Tensor shift = per_channel("conv_transpose2d", "bias", bias, output, shape.in_channels);
  return epilogue(std::move(output), {.bias = shift});
}

}  // namespace wick::nn
