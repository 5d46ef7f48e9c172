#include <array>

#include <wick/core/engine/background.h>
#include <wick/core/engine/node.h>
#include <wick/core/engine/weight_cast.h>
#include <wick/core/graph/unfinished.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/conv.h>
#include <wick/core/ops/resize.h>
#include <wick/core/shape.h>
#include <wick/kernels/conv/cpu.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

using ops::Convolution;

kernels::ConvShape conv_shape(const char* name, const Tensor& input, const Tensor& weight,
                              const ConvOptions& options, DType dtype) {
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
  return {.dtype = dtype,
          .batch = static_cast<int>(input.size(0)),
          .in_channels = static_cast<int>(input.size(1)),
          .out_channels = static_cast<int>(weight.size(0)),
          .groups = options.groups,
          .rows = rows,
          .columns = columns};
}

Shape transposed_shape(const Tensor& input, const Tensor& weight, const ConvTransposeOptions& options) {
  constexpr const char* name = "conv_transpose2d";
  check_images(name, input);
  check(weight.dim() == 4 && weight.size(0) == input.size(1) && options.groups > 0,
        "{}: the input {} needs a weight [{}, out_channels / groups, height, width] and at least one group, "
        "but got {} and {}",
        name, input.shape(), input.size(1), weight.shape(), options.groups);
  const auto extent = [&](int dim, int Size2::* axis) {
    check(options.padding.*axis != kSame, "{}: the padding can't be \"same\"; give a number", name);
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
  return {input.size(0), weight.size(1) * options.groups, extent(2, &Size2::height),
          extent(3, &Size2::width)};
}

/// The inputs of a convolution that makes its output.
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
  const auto sink = work_left_in(x).gradient_sink
                        ? work_left_in(x).gradient_sink(dx.data())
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

/// The roles of a convolution's two inputs.
std::array<Convolution::Role, 2> input_roles(Convolution::Role made) {
  if (made == Convolution::kFilters) return {Convolution::kImages, Convolution::kOutput};
  return {made == Convolution::kOutput ? Convolution::kImages : Convolution::kOutput, Convolution::kFilters};
}

kernels::ConvShape sizes_of(const Convolution& op, const Tensors& inputs) {
  const Tensor made = op.makes == Convolution::kOutput ? Tensor() : planned(op.shape, {});
  return conv_shape(op.name, op.makes == Convolution::kImages ? made : inputs[0],
                    op.makes == Convolution::kFilters ? made : inputs[1], op.options, op.dtype);
}

}  // namespace
}  // namespace wick::nn

namespace wick::ops {

bool streams_pixels(const Record& record) {
  const auto* op = record.as<Convolution>();
  return op != nullptr && op->makes == Convolution::kOutput && record.inputs[0].device() == Device::cpu &&
         record.inputs[0].numel() > 0;
}

void Convolution::list(Attributes& attributes) {
  attributes.text("stride", nn::describe_size(options.stride))
      .text("padding", nn::describe_size(options.padding));
  if (options.dilation != 1) attributes.text("dilation", nn::describe_size(options.dilation));
  if (options.groups != 1) attributes("groups", options.groups);
  if (makes != kOutput) attributes("shape", shape);
  attributes("dtype", dtype);
}

Tensor Convolution::describe(const Tensors& inputs) const {
  const kernels::ConvShape all = nn::sizes_of(*this, inputs);
  return planned(
      makes == kOutput ? Shape{all.batch, all.out_channels, all.rows.output(), all.columns.output()} : shape,
      {makes == kFilters ? DType::float32 : dtype, inputs[0].device(), Layout::channels_last});
}

void Convolution::compute(const Record& record) {
  sizes = nn::sizes_of(*this, record.inputs);
  first = nn::channels_last(record.inputs[0].to(dtype));
  second = nn::channels_last(cast_weight(record.inputs[1], dtype));
  const Device device = first.device();
  if (makes == kImages)
    return kernels::run(
        device, kernels::ConvInputGradient{sizes, first.data(), second.data(), record.result().data()});
  if (makes == kFilters)
    return kernels::run(device, kernels::ConvWeightGradient{sizes, first.data(), second.data(),
                                                            record.result().data<float>(), false});
  if (!streams_pixels(record))
    return kernels::run(device,
                        kernels::ConvForward{sizes, first.data(), second.data(), record.result().data()});

  const auto convolve = [all = sizes, images = first, filters = second](kernels::PixelSink& sink) {
    const Range range(kernels::ConvForward::name);
    kernels::Convolution{all, *pixels_of(images), filters.data(), sink}.run();
  };
  const auto store = [convolve](const Tensor& output) {
    kernels::StoredSink sink(output.dtype(), output.data(), output.size(1));
    convolve(sink);
  };
  if (!record.may_leave_work) return store(record.result());
  leave_unfinished(record.outputs[0], {.store = store, .convolve = convolve});
}

autograd::Backward Convolution::derivative(const Record& record) const {
  return
      [op = Convolution{name, makes, options, dtype, {}, sizes}, a = autograd::Saved(record.inputs[0], first),
       b = autograd::Saved(record.inputs[1], second)](const Tensor& gradient, autograd::Gradients& inputs) {
        // If it runs only for the sake of a fused bias, its inputs may have been changed.
        if (!inputs.wanted(0) && !inputs.wanted(1))
          return inputs.add(nn::kSummedBias, gradient.to(DType::float32).sum({0, 2, 3}));
        if (op.makes == kOutput && !grad_enabled())
          return nn::backward(op.sizes, *a, *b, nn::channels_last(gradient), inputs);
        const std::array roles = nn::input_roles(op.makes);
        std::array<Tensor, 3> by_role;
        by_role[op.makes] = op.makes == kFilters ? gradient : nn::channels_last(gradient.to(op.dtype));
        by_role[roles[0]] = a();
        by_role[roles[1]] = b();
        if (inputs.wanted(nn::kSummedBias)) inputs.add(nn::kSummedBias, gradient.sum({0, 2, 3}));
        for (const int input : {1, 0}) {
          if (!inputs.wanted(input)) continue;
          const Role role = roles[input];
          if (role == kFilters && !grad_enabled()) {
            nn::write_filters_gradient(op.sizes, by_role[kImages], by_role[kOutput], inputs);
            continue;
          }
          const auto [one, other] = nn::input_roles(role);
          inputs.add(input, call(Convolution{op.name, role, op.options, op.dtype, by_role[role].shape()},
                                 by_role[one], by_role[other], Tensor()));
        }
      };
}

}  // namespace wick::ops

namespace wick::nn {

Tensor conv2d(Tensor input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (input.dim() == 3) return conv2d(input.unsqueeze(0), weight, bias, options).squeeze(0);
  check_images("conv2d", input);
  if (weight.dim() == 4 && (options.padding.height == kSame || options.padding.width == kSame)) {
    const auto along = [&](int dim, int Size2::* axis) {
      return ConvPadding("conv2d", options.padding.*axis, weight.size(dim), options.stride.*axis,
                         options.dilation.*axis);
    };
    const ConvPadding rows = along(2, &Size2::height);
    const ConvPadding columns = along(3, &Size2::width);
    return conv2d(rows.extra + columns.extra == 0 ? input : pad(input, {0, columns.extra, 0, rows.extra}),
                  weight, bias,
                  {options.stride, {rows.both, columns.both}, options.dilation, options.groups});
  }
  const Convolution op{"conv2d", Convolution::kOutput, options, product_dtype("conv2d", input, weight)};
  Tensor output = call(op, std::move(input), weight, Tensor());
  check_per_channel(op.name, "bias", bias, output, output.size(1));
  return epilogue(std::move(output), {.bias = bias});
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
  const Shape shape = transposed_shape(input, weight, options);
  const Convolution op{"conv_transpose2d",
                       Convolution::kImages,
                       {options.stride, options.padding, options.dilation, options.groups},
                       product_dtype("conv_transpose2d", input, weight),
                       shape};
  const kernels::ConvShape sizes = sizes_of(op, {input, weight});
  // An output's padding as large as the stride makes room for windows that the input doesn't have.
  const Shape missing{0, sizes.columns.output() - input.size(3), 0, sizes.rows.output() - input.size(2)};
  Tensor output = call(op, missing == Shape(4) ? input : pad(input, missing), weight, Tensor());
  check_per_channel(op.name, "bias", bias, output, output.size(1));
  return epilogue(std::move(output), {.bias = bias});
}

}  // namespace wick::nn
