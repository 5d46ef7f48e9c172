// Bias, activation, max-pool and dropout are one operation, whose options the fuser combines.
#include <cmath>

#include <wick/core/engine/anomaly.h>
#include <wick/core/engine/background.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/unfinished.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/epilogue.h>
#include <wick/core/shape.h>
#include <wick/kernels/activation/traits.h>
#include <wick/kernels/epilogue/cpu.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick {
namespace ops {
namespace {

using autograd::Saved;

/// Whether the elements are treated alike wherever they lie. Dropout's bits are numbered in the kernel's
/// order.
bool ignores_places(const Epilogue& steps, const Tensors& inputs) {
  return !inputs[1].defined() && !steps.pool && steps.dropout == 0;
}

Layout layout_of(const Epilogue& steps) { return steps.by_rows ? Layout::contiguous : Layout::channels_last; }

int64_t count_channels(const Epilogue& steps, const Tensor& input) {
  return input.size(input.dim() == 4 && !steps.by_rows ? 1 : -1);
}

/// What backward needs of a forward pass.
struct EpilogueBackward {
  void operator()(Tensor gradient, autograd::Gradients& inputs) const {
    if (grad_enabled()) return differentiate_with_operations(gradient, inputs);
    Tensor dy = with_strides(std::move(gradient), output_strides);
    if (!op.pool.on && op.activation == Activation::none && op.dropout.scale == 1) {
      write_bias_gradient(dy, op.channels, inputs, 1);
      return inputs.add(0, std::move(dy));
    }
    kernels::EpilogueGradient pass = op;
    pass.output_gradient = dy.data();
    pass.point = data_or_null(*point);
    pass.bias = data_or_null<float>(*bias);
    const bool overwrites = !follows_convolution && !op.pool.on && is_only_handle(dy);
    Tensor dx = overwrites ? dy : planned(input_shape, input_strides, op.dtype, dy.device());
    if (follows_convolution) {
      leave_unfinished(dx,
                       {.source = [pass, dy, kept = *this] { return kernels::input_gradient_source(pass); }});
    } else {
      pass.input_gradient = allocate(dx).data();
      pass.bias_gradient = nn::channel_target(inputs, 1);
      kernels::run(dy.device(), pass);
    }
    inputs.add(0, std::move(dx));
  }

  void differentiate_with_operations(Tensor gradient, autograd::Gradients& inputs) const {
    if (op.pool.on) {
      gradient = unpool(op.dropout.scale == 1 ? gradient : gradient * op.dropout.scale, routes, op.pool);
    } else if (dropout != 0) {
      gradient =
          call(Epilogue{.name = "dropout", .dropout = dropout, .mask = op.dropout, .repeats_mask = true},
               gradient, Tensor());
    }
    if (point->defined()) {
      Tensor at = point();
      if (bias->defined()) at = at + (is_images ? bias().view({-1, 1, 1}) : bias());
      // An input that wants no gradient still needs a place in the graph, to take the slope at.
      at = at.requires_grad() ? autograd::identity(at) : at.detach().requires_grad_();
      const Tensor activated = activation_formula(op.activation)(at, op.negative_slope);
      gradient = autograd::grad(activated, {at}, {.gradient = gradient, .create_graph = true})[0];
    }
    if (inputs.wanted(1)) inputs.add(1, is_images ? gradient.sum({0, 2, 3}) : gradient);
    inputs.add(0, gradient);
  }

  kernels::EpilogueGradient op;
  double dropout;
  Shape input_shape, input_strides, output_strides;
  Tensor routes;
  Saved point, bias;
  bool follows_convolution, is_images;
};

}  // namespace

void write_bias_gradient(const Tensor& rows, int64_t channels, autograd::Gradients& inputs, int input) {
  if (!inputs.wanted(input)) return;
  autograd::write_gradient(
      inputs, input, Layout::contiguous, {rows}, [&](const autograd::Gradients::Target& sums) {
        kernels::run(rows.device(), kernels::EpilogueGradient{
                                        .dtype = rows.dtype(),
                                        .count = rows.numel(),
                                        .channels = channels,
                                        .output_gradient = rows.data(),
                                        .bias_gradient = {sums.tensor.data<float>(), sums.accumulate}});
      });
}

Tensor unpool(const Tensor& gradient, const Tensor& routes, const kernels::Pooling& pool) {
  const Shape& shape = gradient.shape();
  const Tensor taps =
      routes.view({shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2}).to(DType::int64);
  const auto starts = [&](const kernels::Window& axis) {
    return Tensor::arange(axis.output(), {DType::int64, gradient.device()}) * axis.stride - axis.padding;
  };
  const Tensor down = (taps / pool.columns.size).floor().to(DType::int64);
  const Tensor places = (starts(pool.rows).unsqueeze(1) + down) * pool.columns.input + starts(pool.columns) +
                        taps - down * pool.columns.size;
  const Tensor passes = taps.ne(kernels::Pooling::kBlocked);
  return Tensor::zeros({shape[0], shape[1], int64_t{pool.rows.input} * pool.columns.input},
                       {gradient.dtype(), gradient.device()})
      .scatter_add(2, where(passes, places, 0).flatten(2), where(passes, gradient, 0).flatten(2))
      .view({shape[0], shape[1], pool.rows.input, pool.columns.input});
}

void Epilogue::list(Attributes& attributes) {
  if (activation != Activation::none && name != std::string_view(kernels::traits_of(activation).function))
    attributes.text("activation", kernels::traits_of(activation).function);
  if (activation == Activation::leaky_relu) attributes("negative_slope", negative_slope);
  if (pool) nn::list_pool(attributes, pool->window, pool->options);
  if (dropout != 0) attributes.text("p", fmt::format("{}", dropout));
  attributes.identity(by_rows ? 1 : 0);
}

Tensor Epilogue::describe(const Tensors& inputs) const {
  const Tensor& input = inputs[0];
  check_floating(name, input);
  if (!inputs[1].defined() && !pool) return planned_like(input, input.dtype());
  const kernels::Pooling windows = nn::pooling_for(input, pool);
  nn::check_per_channel(name, "bias", inputs[1], input, count_channels(*this, input));
  return planned(pool ? Shape{input.size(0), input.size(1), windows.rows.output(), windows.columns.output()}
                      : input.shape(),
                 {input.dtype(), input.device(), layout_of(*this)});
}

bool Epilogue::may_wait(const Record& record) const {
  return !ignores_places(*this, record.inputs) || is_worth_deferring(record.outputs[0]);
}

void Epilogue::compute(Record& record) {
  const Tensor& result = record.outputs[0];
  const bool is_anywhere = ignores_places(*this, record.inputs);
  const auto strides_for = [&](const Shape& shape) {
    return is_anywhere ? result.strides() : dense_strides(shape, layout_of(*this));
  };
  Tensor& given = record.inputs[0];
  const Shape strides = strides_for(given.shape());
  const Tensor copy = has_strides(given, strides) ? Tensor() : with_strides(given, strides);
  const Tensor& input = copy.defined() ? copy : given;
  const auto convolution = work_left_in(input).convolve ? take_over_work(input) : nullptr;
  follows_convolution = convolution != nullptr;
  bias = nn::dense_floats(record.inputs[1]);

  // The next layer keeps the output anyway, so that is the better place to read the slope. But dropout scales
  // the output, after which it can't be compared with an upper bound.
  const kernels::ActivationTraits traits = kernels::traits_of(activation);
  const bool keeps_input = record.is_differentiable() && activation != Activation::none && !pool &&
                           (!traits.slope_from_output || (!std::isnan(traits.high) && dropout != 0));
  const bool in_place = !pool && !keeps_input && is_only_handle(input) && !autograd::detecting_anomalies();
  const Tensor fresh =
      in_place
          ? Tensor()
          : allocate(planned(result.shape(), strides_for(result.shape()), result.dtype(), result.device()));
  const Tensor& output = in_place ? input : fresh;
  if (pool && record.is_differentiable())
    routes = Tensor::empty({result.numel()}, {DType::uint8, result.device()});

  pass = {.dtype = input.dtype(),
          .count = result.numel(),
          .channels = bias.defined() || pool || convolution ? count_channels(*this, input) : 1,
          .input = input.data(),
          .bias = data_or_null<float>(bias),
          .activation = activation,
          .pool = nn::pooling_for(input, pool),
          .dropout = mask,
          .output = output.data(),
          .negative_slope = static_cast<float>(negative_slope)};
  pass.pool.routes = data_or_null<uint8_t>(routes);
  if (const auto sink = convolution && !keeps_input ? kernels::epilogue_sink(pass) : nullptr) {
    convolution->convolve(*sink);
  } else {
    if (convolution) convolution->store(input);
    kernels::run(input.device(), pass);
  }
  if (keeps_input) point = input;
  record.set_result(output);
}

autograd::Backward Epilogue::derivative(const Record& record) const {
  const Tensor& input = record.inputs[0];
  const Tensor& output = record.outputs[0];
  const bool is_anywhere = ignores_places(*this, record.inputs);
  EpilogueBackward backward{
      .op = {.dtype = pass.dtype,
             .count = input.numel(),
             .channels = pass.channels,
             .activation = activation,
             .pool = pass.pool,
             .dropout = mask,
             .negative_slope = pass.negative_slope},
      .dropout = dropout,
      .input_shape = input.shape(),
      .input_strides = is_anywhere ? output.strides() : dense_strides(input.shape(), layout_of(*this)),
      .output_strides = is_anywhere ? output.strides() : dense_strides(output.shape(), layout_of(*this)),
      .routes = routes,
      .follows_convolution = follows_convolution,
      .is_images = input.dim() == 4 && !by_rows};
  // Fused steps keep other tensors than they would one by one, so those may still be changed.
  const bool is_fused = bias.defined() || dropout != 0;
  if (point.defined()) {
    backward.point = Saved(input, is_fused ? borrow(point) : point);
    if (bias.defined()) backward.bias = Saved(record.inputs[1], borrow(bias));
  } else if (activation != Activation::none && !pool) {
    const Tensor values = with_strides(output, backward.output_strides);
    backward.point = Saved(dropout != 0 ? borrow(values) : alias_of(values));
  }
  return backward;
}

}  // namespace ops

Tensor nn::epilogue(Tensor input, const Epilogue& steps) {
  const char* name = steps.max_pool       ? "max_pool2d"
                     : steps.dropout != 0 ? "dropout"
                                          : kernels::traits_of(steps.activation).function;
  check_floating(name, input);
  check_probability(steps.dropout);
  const bool precedes_pool = steps.bias.defined() || steps.activation != Activation::none;
  if (!precedes_pool && !steps.max_pool && steps.dropout == 0) return input;
  ops::Epilogue op{name, steps.activation, steps.negative_slope, steps.max_pool, steps.dropout};
  op.by_rows =
      steps.bias.defined() && !steps.max_pool && input.dim() != 4;  // So a product can take its bias.
  if (!steps.max_pool) return call(std::move(op), std::move(input), steps.bias);

  const auto& [window, options] = *steps.max_pool;
  const kernels::ActivationTraits traits = kernels::traits_of(steps.activation);
  const bool is_plain = input.dim() != 3 && !options.ceil_mode && options.dilation == 1;
  const bool is_small = int64_t{window.height} * window.width <= kernels::Pooling::kBlocked;
  if (is_plain && is_small && traits.is_clamp && traits.commutes_with_max_pool)
    return call(std::move(op), std::move(input), steps.bias);

  input =
      epilogue(std::move(input),
               {.bias = steps.bias, .activation = steps.activation, .negative_slope = steps.negative_slope});
  if (!is_plain) return dropout(max_pool2d(std::move(input), window, options), steps.dropout);
  if (is_small) return epilogue(std::move(input), {.max_pool = steps.max_pool, .dropout = steps.dropout});
  // A window with too many taps goes across, and then down.
  pooling_for(input, steps.max_pool);
  const Size2 stride = options.stride.value_or(window);
  input =
      max_pool2d(std::move(input), {1, window.width}, {Size2(1, stride.width), {0, options.padding.width}});
  const Epilogue::MaxPool down{{window.height, 1}, {Size2(stride.height, 1), {options.padding.height, 0}}};
  return epilogue(std::move(input), {.max_pool = down, .dropout = steps.dropout});
}

}  // namespace wick
