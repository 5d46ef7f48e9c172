#include <bit>

#include <wick/core/engine/background.h>
#include <wick/core/engine/hooks.h>
#include <wick/core/engine/unstored.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/core/ops/neighbours.h>
#include <wick/core/tensor_impl.h>
#include <wick/dist/communicator.h>
#include <wick/kernels/batch_norm/cpu.h>
#include <wick/kernels/batch_norm/gpu_options.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/constants.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

using autograd::Saved;

/// The differentiable inputs, in the order in which they are recorded.
enum NormInput : uint8_t { kInput, kInputBias, kWeight, kBias, kResidual };

/// The formula's tensors, which forward and backward both show to the kernels.
struct Terms {
  kernels::BatchNormTerms pointers() const {
    const int64_t channels = input->size(1);
    auto* per_channel = statistics.data<float>();
    return {.dtype = input->dtype(),
            .rows = input->numel() / channels,
            .channels = channels,
            .input = input->data(),
            .input_bias = before == Activation::none ? nullptr : data_or_null<float>(*input_bias),
            .before = before,
            .mean = per_channel,
            .inverse_deviation = per_channel + channels,
            .count = per_channel + 2 * channels,
            .weight = data_or_null<float>(*weight),
            .bias = data_or_null<float>(*bias),
            .residual = data_or_null(*residual),
            .after = after,
            .negative_slope = negative_slope,
            .gates = data_or_null<uint8_t>(gates),
            .pool = pool};
  }

  Tensor gradient_sums() const { return Tensor::empty({input->size(1), 2}, {.device = input->device()}); }

  Saved input, input_bias, weight, bias, residual;
  Activation before, after;
  float negative_slope;
  bool training;
  Tensor statistics;
  bool follows_convolution;
  Tensor sums;  ///< Defined if the output is unstored: the next convolution's backward then takes these sums.
  Tensor gates, routes;
  kernels::Pooling pool;
};

/// The address of a buffer that a kernel updates where it lies.
template <class T>
T* buffer(const char* name, const Tensor& tensor, const Tensor& input, DType dtype, int64_t count) {
  if (!tensor.defined()) return nullptr;
  check_same_device("batch_norm", input, tensor);
  check(tensor.numel() == count, "batch_norm: the input {} has {} channels, but {} is {}", input.shape(),
        input.size(1), name, tensor.shape());
  check(tensor.dtype() == dtype && tensor.is_contiguous(),
        "batch_norm: {} must be dense {}, but is {} with the strides {}", name, dtype, tensor.dtype(),
        tensor.strides());
  return tensor.data<T>();
}

kernels::RunningStatistics running_statistics(const Tensor& input, const Terms& saved,
                                              const BatchNormArguments& arguments) {
  const int64_t channels = input.size(1);
  return {
      .mean = buffer<float>("running_mean", arguments.running_mean, input, DType::float32, channels),
      .variance = buffer<float>("running_var", arguments.running_var, input, DType::float32, channels),
      .batches =
          buffer<int64_t>("num_batches_tracked", arguments.num_batches_tracked, input, DType::int64, 1),
      .cancelled_bias = saved.before == Activation::none ? data_or_null<float>(*saved.input_bias) : nullptr,
      .momentum = static_cast<float>(arguments.momentum),
      .eps = static_cast<float>(arguments.eps),
      .fault = fault_word(input.device())};
}

/// Evaluation's statistics follow from the running ones. For a frozen model they are worked out once.
void settle_for_evaluation(const Tensor& input, Terms& terms, const BatchNormArguments& arguments) {
  const kernels::RunningStatistics running = running_statistics(input, terms, arguments);
  check(running.mean != nullptr && running.variance != nullptr,
        "batch_norm: evaluation needs running_mean and running_var");
  const bool is_constant = Constants::hold(running.mean) && Constants::hold(running.variance) &&
                           (running.cancelled_bias == nullptr || Constants::hold(running.cancelled_bias));
  const Constants::Key key{input.size(1), reinterpret_cast<intptr_t>(running.variance),
                           reinterpret_cast<intptr_t>(running.cancelled_bias),
                           std::bit_cast<int32_t>(running.eps)};
  terms.statistics = *Constants::derive(is_constant ? running.mean : nullptr, key, [&] {
    kernels::run(input.device(), kernels::BatchNormSettle{terms.pointers(), running, nullptr, 0});
    if (is_constant) synchronize(input.device());  // Other threads' streams will read them.
    return terms.statistics;
  });
}

/// Settles the statistics of training, and writes the output unless that is null.
void forward(const Tensor& input, const Terms& saved, const BatchNormArguments& arguments,
             dist::Communicator* ranks, const Neighbours& neighbours, void* output) {
  const Device device = input.device();
  const kernels::BatchNormTerms terms = saved.pointers();
  const kernels::RunningStatistics running = running_statistics(input, saved, arguments);
  const auto measure = [&](kernels::Moments* moments) {
    const kernels::BatchNormForward op{terms, running, moments, nullptr, {.map = false}};
    neighbours.convolve ? neighbours.convolve(*kernels::measuring_sink(op)) : kernels::run(device, op);
  };
  kernels::BatchNormForward last{
      terms, running, nullptr, output, {.reduce = false, .map = output != nullptr}};
  if (neighbours.residual_norm) last.residual_norm = neighbours.residual_norm();
  if (!arguments.training) {
    store_input(input, neighbours);
  } else if (ranks == nullptr) {
    check(terms.rows != 1, "batch_norm: training needs more than one value per channel, but the input is {}",
          input.shape());
    last.passes.reduce = !neighbours.convolve;
    if (!last.passes.reduce) measure(nullptr);
  } else {
    constexpr int64_t floats = sizeof(kernels::Moments) / sizeof(float);
    const Tensor own = Tensor::empty({terms.channels, floats}, {.device = device});
    const Tensor all = Tensor::empty({ranks->size(), terms.channels, floats}, {.device = device});
    measure(own.data<kernels::Moments>());
    ranks->all_gather(own, all);
    kernels::run(device,
                 kernels::BatchNormSettle{terms, running, all.data<kernels::Moments>(), ranks->size()});
    if (device == Device::cpu) throw_if_faulted(device);
  }
  if (last.passes.reduce || last.passes.map) kernels::run(device, last);
}

void backward(const Terms& saved, dist::Communicator* ranks, Tensor gradient, autograd::Gradients& inputs) {
  const kernels::BatchNormTerms terms = saved.pointers();
  Tensor dy = channels_last(std::move(gradient));
  const bool is_gated = saved.gates.defined();
  if ((is_gated || saved.pool.on) && !kernels::aligned(dy.data())) dy = dy.clone();
  const Tensor sums = saved.sums.defined() ? saved.sums : saved.gradient_sums();

  Tensor at_residual;
  if (is_gated) {
    at_residual = is_exclusive(dy) ? dy : empty_like(dy, dy.shape());
  } else if (inputs.wanted(kResidual) && terms.after == Activation::none) {
    inputs.add(kResidual, dy);
  } else if (inputs.wanted(kResidual)) {
    at_residual = empty_like(dy, dy.shape());
  }
  const bool overwrites = dy.device() == Device::cpu && kernels::keeps_affine_gradient(terms) &&
                          !at_residual.defined() && (saved.sums.defined() || is_exclusive(dy));
  Tensor dx;
  if (inputs.wanted(kInput) && !saved.follows_convolution)
    dx = is_exclusive(dy) && !saved.pool.on ? dy : empty_like(dy, saved.input->shape());

  kernels::BatchNormGradient op{.terms = terms,
                                .training = saved.training,
                                .output_gradient = dy.data(),
                                .sums = sums.data<kernels::GradientSums>(),
                                .weight_gradient = channel_target(inputs, kWeight),
                                .bias_gradient = channel_target(inputs, kBias),
                                .input_bias_gradient = channel_target(inputs, kInputBias),
                                .input_gradient = data_or_null(dx),
                                .residual_gradient = overwrites ? dy.data() : data_or_null(at_residual)};
  if (saved.sums.defined() || saved.follows_convolution || ranks != nullptr) {
    op.passes = {.map = false};
    saved.sums.defined() ? kernels::finish_reduction(op) : kernels::run(dy.device(), op);
    if (ranks != nullptr) ranks->all_reduce(sums, dist::Reduction::sum);
    op.passes = {.reduce = false};
  }
  if (saved.follows_convolution) {
    const auto source = [op, saved, dy, sums, at_residual] { return kernels::input_gradient_source(op); };
    dx = unstored_images(dy.shape(), terms.dtype, {source});
  } else {
    kernels::run(dy.device(), op);
  }
  inputs.add(kInput, std::move(dx));
  if (at_residual.defined()) inputs.add(kResidual, std::move(at_residual));
}

Tensor unstored_output(const Terms& terms) {
  return unstored_images(terms.input->shape(), terms.input->dtype(),
                         {[terms] { return kernels::normalizing_source(terms.pointers()); },
                          [terms](void* gradient) {
                            return kernels::summing_sink(terms.pointers(), gradient,
                                                         terms.sums.data<kernels::GradientSums>());
                          }});
}

/// Gives the terms those options of a GPU that they allow, and returns the output's shape. A residual that
/// can't be normalized on the way is normalized here.
Shape take_gpu_options(Terms& terms, const Tensor& residual, Neighbours& neighbours, bool recording) {
  const Tensor& input = *terms.input;
  Shape shape = input.shape();
  const auto bytes = [&](int64_t count) {
    return recording ? Tensor::empty({count}, {DType::uint8, input.device()}) : Tensor();
  };
  if (kernels::ends_residual_block(terms.pointers())) {
    terms.gates = bytes(kernels::gate_bytes(terms.pointers()));
  } else if (const UnappliedNorm norm = std::exchange(neighbours.residual_norm, {})) {
    const Tensor applied = empty_like(residual, shape);
    kernels::run(input.device(),
                 kernels::BatchNormForward{norm(), {}, nullptr, applied.data(), {.reduce = false}});
    terms.residual = Saved(applied.to(input.dtype()));
  }
  if (const auto pool = pooling_for(input, neighbours.max_pool); kernels::can_pool(terms.pointers(), pool)) {
    neighbours.max_pool.reset();
    shape = {shape[0], shape[1], pool.rows.output(), pool.columns.output()};
    terms.routes = bytes(shape[0] * shape[1] * shape[2] * shape[3]);
    terms.pool = pool;
    terms.pool.routes = data_or_null<uint8_t>(terms.routes);
  }
  return shape;
}

}  // namespace

Tensor batch_norm(const Tensor& input, const BatchNormArguments& arguments) {
  Neighbours none;
  return batch_norm(input, arguments, none);
}

Tensor batch_norm(const Tensor& input, const BatchNormArguments& arguments, Neighbours& neighbours) {
  check_floating("batch_norm", input);
  check(input.dim() >= 2 && input.dim() <= 4 && input.size(1) > 0,
        "batch_norm: the input must be [N, C], [N, C, L] or [N, C, H, W], but is {}", input.shape());
  check(arguments.eps >= 0, "batch_norm: eps must not be negative, but is {}", arguments.eps);
  check_same_device("batch_norm", input, arguments.residual);
  if (arguments.residual.defined() && arguments.residual.shape() != input.shape()) {
    fail("batch_norm: the residual {} must have the input's shape, {}", arguments.residual.shape(),
         input.shape());
  }
  const auto as_matrix = [&](const Tensor& tensor) {
    return channels_last(input.dim() == 3 ? tensor.unsqueeze(3) : tensor).to(input.dtype());
  };
  const int64_t channels = input.size(1);
  const std::vector<Tensor> inputs{
      as_matrix(input), per_channel("batch_norm", "input's bias", arguments.input_bias, input, channels),
      per_channel("batch_norm", "weight", arguments.weight, input, channels),
      per_channel("batch_norm", "bias", arguments.bias, input, channels),
      arguments.residual.defined() ? as_matrix(arguments.residual) : Tensor()};
  Terms terms{Saved(inputs[kInput]),
              Saved(inputs[kInputBias]),
              Saved(inputs[kWeight]),
              Saved(inputs[kBias]),
              Saved(inputs[kResidual]),
              arguments.before,
              arguments.after,
              static_cast<float>(arguments.negative_slope),
              arguments.training,
              Tensor::empty({2 * channels + 1}, {.device = input.device()}),
              neighbours.convolve != nullptr};
  const bool spans_ranks = arguments.training && arguments.communicator && arguments.communicator->size() > 1;
  const std::shared_ptr<dist::Communicator> ranks = spans_ranks ? arguments.communicator : nullptr;

  if (!arguments.training) settle_for_evaluation(input, terms, arguments);
  // With no backward to come, the convolution finishes its pixels while they are in the cache.
  if (!arguments.training && neighbours.convolve && input.dtype() == DType::float32 &&
      !autograd::recording(inputs)) {
    neighbours.convolve(*kernels::normalizing_sink(terms.pointers()));
    return input;
  }

  const bool is_unstored = neighbours.convolution_follows && input.device() == Device::cpu &&
                           input.dim() == 4 && input.numel() > 0 && !arguments.residual.defined();
  if (is_unstored) terms.sums = terms.gradient_sums();
  const bool on_gpu = input.device() == Device::cuda;
  const Shape shape =
      on_gpu ? take_gpu_options(terms, arguments.residual, neighbours, autograd::recording(inputs))
             : inputs[kInput].shape();
  const bool is_left = on_gpu && neighbours.leaves_norm != nullptr && input.dim() == 4 && !terms.pool.on &&
                       kernels::fit_of(terms.pointers()).allows_fixed_forms() &&
                       terms.before == Activation::none && terms.after == Activation::none;
  if (is_left) *neighbours.leaves_norm = [terms] { return terms.pointers(); };
  Tensor output = is_unstored ? unstored_output(terms)
                  : is_left   ? inputs[kInput].detach()
                              : empty_like(input, shape);
  forward(input, terms, arguments, ranks.get(), neighbours, is_unstored || is_left ? nullptr : output.data());

  // Backward needs the residual only for that activation's slope.
  if (arguments.after == Activation::none || terms.gates.defined()) terms.residual = {};
  output = autograd::record_builtin("batch_norm", std::move(output), inputs,
                                    [terms, ranks](Tensor gradient, autograd::Gradients& wanted) {
                                      backward(terms, ranks.get(), std::move(gradient), wanted);
                                    });
  if (spans_ranks) autograd::mark_communicating(output);
  return input.dim() == 3 ? output.squeeze(3) : std::move(output);
}

}  // namespace wick::nn
