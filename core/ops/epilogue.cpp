#include <cmath>

#include <wick/core/engine/anomaly.h>
#include <wick/core/engine/background.h>
#include <wick/core/engine/unstored.h>
#include <wick/core/generator.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/neighbours.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/activation/traits.h>
#include <wick/kernels/epilogue/cpu.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

using autograd::Saved;

/// The name under which a call's errors and its node go: that of its main step.
const char* name_of(const Epilogue& steps) {
  if (steps.max_pool) return "max_pool2d";
  return steps.dropout != 0 ? "dropout" : kernels::traits_of(steps.activation).function;
}

kernels::DropoutMask next_mask(double probability, const Shape& shape) {
  if (probability == 0) return {};
  return with_next_call(kernels::DropoutMask::with_probability(probability), shape);
}

/// What backward needs of a forward pass.
struct EpilogueBackward {
  void operator()(Tensor gradient, autograd::Gradients& inputs) const {
    Tensor dy = channels_last(std::move(gradient));
    const bool unchanged = !op.pool.on && op.activation == Activation::none && op.dropout.scale == 1;
    kernels::EpilogueGradient pass = op;
    pass.output_gradient = dy.data();
    pass.point = data_or_null(*point);
    pass.bias = data_or_null<float>(*bias);
    if (follows_convolution && !unchanged) {
      const auto source = [pass, dy, kept = *this] { return kernels::input_gradient_source(pass); };
      return inputs.add(0, unstored_images(input_shape, op.dtype, {source}));
    }
    Tensor dx = unchanged || (!op.pool.on && is_exclusive(dy)) ? dy : empty_like(dy, input_shape);
    if (!unchanged) {
      pass.input_gradient = dx.data();
      pass.bias_gradient = channel_target(inputs, 1);
      kernels::run(dy.device(), pass);
    } else if (inputs.wanted(1)) {  // The input's gradient needn't wait for the bias's.
      autograd::write_gradient(inputs, 1, Layout::contiguous, {dy},
                               [&](const autograd::Gradients::Target& db) {
                                 pass.bias_gradient = {db.tensor.data<float>(), db.accumulate};
                                 kernels::run(dy.device(), pass);
                               });
    }
    inputs.add(0, std::move(dx));
  }

  kernels::EpilogueGradient op;
  Shape input_shape;
  Tensor routes;
  Saved point, bias;
  bool follows_convolution;
};

/// Steps that one kernel covers.
Tensor fused(Tensor input, const Epilogue& steps, kernels::Pooling pool, const Neighbours& neighbours) {
  const char* name = name_of(steps);
  input = channels_last(std::move(input));
  const bool has_channels = steps.bias.defined() || pool.on || neighbours.convolve;
  const int64_t channels = has_channels ? input.size(input.dim() == 4 ? 1 : -1) : 1;
  const Tensor bias = per_channel(name, "bias", steps.bias, input, channels);
  const bool recording = autograd::recording({input, bias});

  // The next layer keeps the output anyway, so that is the better place to read the slope. But dropout scales
  // the output, after which it can't be compared with an upper bound.
  const kernels::ActivationTraits traits = kernels::traits_of(steps.activation);
  const bool needs_slope = steps.activation != Activation::none && !pool.on;
  const bool slope_from_input =
      needs_slope && (!traits.slope_from_output || (!std::isnan(traits.high) && steps.dropout != 0));
  const Shape shape =
      pool.on ? Shape{input.size(0), channels, pool.rows.output(), pool.columns.output()} : input.shape();
  const bool keeps_input = recording && slope_from_input;
  const bool in_place = !pool.on && !keeps_input && is_exclusive(input) && !autograd::detecting_anomalies();
  Tensor output = in_place ? input.detach() : empty_like(input, shape);
  const Tensor routes =
      pool.on && recording ? Tensor::empty({output.numel()}, {DType::uint8, input.device()}) : Tensor();
  pool.routes = data_or_null<uint8_t>(routes);

  const kernels::Epilogue op{.dtype = input.dtype(),
                             .count = output.numel(),
                             .channels = channels,
                             .input = input.data(),
                             .bias = data_or_null<float>(bias),
                             .activation = steps.activation,
                             .pool = pool,
                             .dropout = next_mask(steps.dropout, shape),
                             .output = output.data(),
                             .negative_slope = static_cast<float>(steps.negative_slope)};
  if (const auto sink = neighbours.convolve && !keeps_input ? kernels::epilogue_sink(op) : nullptr) {
    neighbours.convolve(*sink);
  } else {
    store_input(input, neighbours);
    kernels::run(input.device(), op);
  }
  if (!recording) return autograd::record(name, std::move(output), {input, bias}, nullptr);

  EpilogueBackward backward{.op = {.dtype = op.dtype,
                                   .count = input.numel(),
                                   .channels = channels,
                                   .activation = op.activation,
                                   .pool = pool,
                                   .dropout = op.dropout,
                                   .negative_slope = op.negative_slope},
                            .input_shape = input.shape(),
                            .routes = routes,
                            .follows_convolution = neighbours.convolve != nullptr};
  if (needs_slope) backward.point = Saved(slope_from_input ? input : output);
  if (slope_from_input) backward.bias = Saved(bias);
  return autograd::record_builtin(name, std::move(output), {input, bias}, std::move(backward));
}

/// Without a bias or a pool, the output keeps the input's order in memory, as any element-wise result does.
Tensor fused_in_order(const Tensor& input, const Epilogue& steps) {
  const std::vector<int> order = memory_order({&input, 1}, input.shape());
  std::vector<int> back(order.size());
  for (int dim = 0; dim < input.dim(); ++dim) back[order[dim]] = dim;
  // Dropout's bits are numbered in the kernel's own order, whatever the input's is.
  if (steps.dropout != 0) return fused(input, steps, {}, {}).permute(order).contiguous().permute(back);
  const Tensor ordered = input.permute(order);
  return fused(ordered.contiguous().flatten(), steps, {}, {}).view(ordered.shape()).permute(back);
}

}  // namespace

Tensor epilogue(Tensor input, const Epilogue& steps) { return epilogue(std::move(input), steps, {}); }

Tensor epilogue(Tensor input, const Epilogue& steps, const Neighbours& neighbours) {
  check_floating(name_of(steps), input);
  check_probability(steps.dropout);
  if (!steps.bias.defined() && steps.activation == Activation::none && !steps.max_pool &&
      steps.dropout == 0) {
    store_input(input, neighbours);
    return input;
  }

  const bool is_elementwise = !steps.bias.defined() && !steps.max_pool && !neighbours.convolve;
  if (is_elementwise && !input.is_contiguous(Layout::channels_last)) return fused_in_order(input, steps);

  Epilogue rest = steps;
  if (steps.max_pool && !is_fusable(input, *steps.max_pool)) {
    rest.max_pool.reset();
    rest.dropout = 0;
    input = max_pool2d(epilogue(std::move(input), rest, neighbours), steps.max_pool->window,
                       steps.max_pool->options);
    return dropout(std::move(input), steps.dropout);
  }
  Neighbours first = neighbours;  // They are for whichever kernel runs first.
  kernels::Pooling pool = pooling_for(input, steps.max_pool);
  const kernels::ActivationTraits traits = kernels::traits_of(steps.activation);
  if (pool.on && !(traits.commutes_with_max_pool && traits.is_clamp)) {  // The fused kernel pools first.
    input = fused(std::move(input),
                  {.bias = std::exchange(rest.bias, {}),
                   .activation = std::exchange(rest.activation, {}),
                   .negative_slope = steps.negative_slope},
                  {}, std::exchange(first, {}));
  }
  // A window with too many taps goes across, and then down.
  if (pool.rows.size * pool.columns.size > kernels::Pooling::kBlocked) {
    input = fused(std::move(input), {.max_pool = steps.max_pool},
                  {.rows = {pool.rows.input}, .columns = pool.columns, .on = true}, std::exchange(first, {}));
    pool.columns = {pool.columns.output()};
  }
  return fused(std::move(input), rest, pool, first);
}

}  // namespace wick::nn
