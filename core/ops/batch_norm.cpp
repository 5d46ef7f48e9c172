#include <bit>

#include <wick/core/engine/hooks.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/modes.h>
#include <wick/core/graph/unfinished.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/batch_norm.h>
#include <wick/core/ops/epilogue.h>
#include <wick/kernels/batch_norm/cpu.h>
#include <wick/kernels/batch_norm/gpu_options.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/constants.h>
#include <wick/kernels/runtime/run.h>

namespace wick {
namespace ops {

/// The formula's tensors, which forward and backward both show to the kernels.
struct NormTerms {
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

  autograd::Saved input, input_bias, weight, bias, residual;
  Activation before, after;
  float negative_slope;
  Tensor statistics;
  bool follows_convolution;
  Tensor sums;  ///< The next convolution's backward leaves them here, if it has read the output unfinished.
  Tensor gates, routes;
  kernels::Pooling pool;
};

namespace {

using autograd::Saved;
using enum BatchNorm::Input;

void check_buffer(const char* name, const Tensor& tensor, const Tensor& input, DType dtype, int64_t count) {
  if (!tensor.defined()) return;
  check_same_device("batch_norm", input, tensor);
  check(tensor.numel() == count, "batch_norm: the input {} has {} channels, but {} is {}", input.shape(),
        input.size(1), name, tensor.shape());
  check(tensor.dtype() == dtype && tensor.is_contiguous(),
        "batch_norm: {} must be dense {}, but is {} with the strides {}", name, dtype, tensor.dtype(),
        tensor.strides());
}

/// Evaluation's statistics follow from the running ones. For a frozen graph they are worked out once.
void finalize_for_evaluation(NormTerms& terms, const kernels::RunningStatistics& running) {
  const Device device = terms.input->device();
  const bool is_constant = Constants::hold(running.mean) && Constants::hold(running.variance) &&
                           (running.cancelled_bias == nullptr || Constants::hold(running.cancelled_bias));
  const Constants::Key key{terms.input->size(1), reinterpret_cast<intptr_t>(running.variance),
                           reinterpret_cast<intptr_t>(running.cancelled_bias),
                           std::bit_cast<int32_t>(running.eps)};
  terms.statistics = *Constants::derive(is_constant ? running.mean : nullptr, key, [&] {
    kernels::run(device, kernels::FinalizeStatistics{terms.pointers(), running, nullptr, 0});
    if (is_constant) synchronize(device);  // Other threads' streams will read them.
    return terms.statistics;
  });
}

/// Finalizes the statistics of training, unless `last` can do that on its way. Returns whether it must.
bool measure(const kernels::BatchNormForward& last, Device device, Ranks* ranks,
             const Unfinished* convolution) {
  const auto take_moments = [&](kernels::Moments* moments) {
    const kernels::BatchNormForward op{last.terms, last.running, moments, nullptr, {.map = false}};
    convolution != nullptr ? convolution->convolve(*kernels::measuring_sink(op)) : kernels::run(device, op);
  };
  if (ranks == nullptr) {
    if (convolution != nullptr) take_moments(nullptr);
    return convolution == nullptr;
  }
  constexpr int64_t floats = sizeof(kernels::Moments) / sizeof(float);
  const Tensor own = Tensor::empty({last.terms.channels, floats}, {.device = device});
  const Tensor all = Tensor::empty({ranks->size(), last.terms.channels, floats}, {.device = device});
  take_moments(own.data<kernels::Moments>());
  ranks->all_gather(own, all, {});
  kernels::run(device, kernels::FinalizeStatistics{last.terms, last.running, all.data<kernels::Moments>(),
                                                   ranks->size()});
  if (device == Device::cpu) throw_if_faulted(device);
  return false;
}

Unfinished work_for_reader(const std::shared_ptr<NormTerms>& terms) {
  Unfinished work{.store = [terms](const Tensor& result) {
    kernels::run(result.device(),
                 kernels::BatchNormForward{terms->pointers(), {}, nullptr, result.data(), {.reduce = false}});
  }};
  if (terms->input->device() == Device::cuda) {
    work.norm = [terms] { return terms->pointers(); };
    return work;
  }
  work.source = [terms] { return kernels::normalizing_source(terms->pointers()); };
  work.gradient_sink = [terms](void* gradient) {
    terms->sums = terms->gradient_sums();
    return kernels::summing_sink(terms->pointers(), gradient, terms->sums.data<kernels::GradientSums>());
  };
  return work;
}

void run_gradient_kernels(const std::shared_ptr<NormTerms>& saved, bool training, Ranks* ranks,
                          Tensor gradient, autograd::Gradients& inputs) {
  const kernels::BatchNormTerms terms = saved->pointers();
  Tensor dy = nn::channels_last(std::move(gradient));
  const bool is_gated = saved->gates.defined();
  if ((is_gated || saved->pool.on) && !kernels::aligned(dy.data())) dy = dy.clone();
  const bool has_sums = saved->sums.defined();
  const Tensor sums = has_sums ? std::exchange(saved->sums, {}) : saved->gradient_sums();

  Tensor at_residual;
  if (is_gated) {
    at_residual = is_exclusive(dy) ? dy : nn::empty_like(dy, dy.shape());
  } else if (inputs.wanted(kResidual) && terms.after == Activation::none) {
    inputs.add(kResidual, dy);
  } else if (inputs.wanted(kResidual)) {
    at_residual = nn::empty_like(dy, dy.shape());
  }
  const bool overwrites = dy.device() == Device::cpu && kernels::keeps_affine_gradient(terms) &&
                          !at_residual.defined() && (has_sums || is_exclusive(dy));
  Tensor dx;
  if (inputs.wanted(kInput) && !saved->follows_convolution)
    dx = is_exclusive(dy) && !saved->pool.on ? dy : nn::empty_like(dy, saved->input->shape());

  kernels::BatchNormGradient op{.terms = terms,
                                .training = training,
                                .output_gradient = dy.data(),
                                .sums = sums.data<kernels::GradientSums>(),
                                .weight_gradient = nn::channel_target(inputs, kWeight),
                                .bias_gradient = nn::channel_target(inputs, kBias),
                                .input_bias_gradient = nn::channel_target(inputs, kInputBias),
                                .input_gradient = data_or_null(dx),
                                .residual_gradient = overwrites ? dy.data() : data_or_null(at_residual)};
  if (has_sums || saved->follows_convolution || ranks != nullptr) {
    op.passes = {.map = false};
    has_sums ? kernels::finish_reduction(op) : kernels::run(dy.device(), op);
    if (ranks != nullptr) ranks->all_reduce_sum(sums);
    op.passes = {.reduce = false};
  }
  if (saved->follows_convolution) {
    const auto source = [op, saved, dy, sums, at_residual] { return kernels::input_gradient_source(op); };
    dx = leave_unfinished(planned(dy.shape(), {terms.dtype, Device::cpu, Layout::channels_last}),
                          {.source = source});
  } else {
    kernels::run(dy.device(), op);
  }
  inputs.add(kInput, std::move(dx));
  if (at_residual.defined()) inputs.add(kResidual, std::move(at_residual));
}

/// 1 where the activation after a residual lets the gradient pass, and otherwise 0.
Tensor open_gates(const NormTerms& saved) {
  const KernelScope scope;
  Tensor mask = nn::empty_like(*saved.input, saved.input->shape()).fill_(1);
  const Tensor sums = saved.gradient_sums();
  const Tensor unused = nn::empty_like(mask, mask.shape());
  kernels::run(mask.device(), kernels::BatchNormGradient{.terms = saved.pointers(),
                                                         .output_gradient = mask.data(),
                                                         .sums = sums.data<kernels::GradientSums>(),
                                                         .input_gradient = unused.data(),
                                                         .residual_gradient = mask.data()});
  return mask;
}

void differentiate_with_operations(const NormTerms& saved, bool training, double eps, Tensor gradient,
                                   autograd::Gradients& inputs) {
  // Routes and gates already hold the slope of the activation after.
  if (saved.pool.on) gradient = unpool(gradient, saved.routes, saved.pool);
  if (saved.gates.defined()) gradient = gradient * open_gates(saved);
  const Activation after = saved.pool.on || saved.gates.defined() ? Activation::none : saved.after;
  if (!saved.residual->defined()) inputs.add(kResidual, gradient);

  const int64_t channels = saved.input->size(1);
  const bool is_images = saved.input->dim() == 4;
  const auto per_channel = [&](const Tensor& values) { return is_images ? values.view({-1, 1, 1}) : values; };
  const auto spelled_out = [&](const Tensors& terms) {
    Tensor x = terms[kInput].to(DType::float32);
    // A bias that cancels is part of the mean.
    if (const Tensor& shift = terms[kInputBias]; shift.defined())
      x = x + per_channel(saved.before == Activation::none ? shift - shift.detach() : shift);
    x = activation_formula(saved.before)(x, saved.negative_slope);
    if (const Dims across = is_images ? Dims{0, 2, 3} : Dims(0); training) {
      x = x - x.mean(across, true);
      x = x * (x.square().mean(across, true) + eps).rsqrt();
    } else {
      x = (x - per_channel(saved.statistics.slice(0, 0, channels))) *
          per_channel(saved.statistics.slice(0, channels, -1));
    }
    if (terms[kWeight].defined()) x = x * per_channel(terms[kWeight]);
    if (terms[kBias].defined()) x = x + per_channel(terms[kBias]);
    return activation_formula(after)(terms[kResidual].defined() ? x + terms[kResidual] : x,
                                     saved.negative_slope);
  };
  autograd::differentiate_spelled_out(
      gradient, inputs, {saved.input(), saved.input_bias(), saved.weight(), saved.bias(), saved.residual()},
      spelled_out);
}

}  // namespace

void BatchNorm::list(Attributes& attributes) {
  attributes("training", training)("synchronized", ranks != nullptr)("eps", eps);
  if (training) attributes("momentum", momentum);
  if (before != Activation::none) attributes.text("before", kernels::traits_of(before).function);
  if (after != Activation::none) attributes.text("after", kernels::traits_of(after).function);
  if (before == Activation::leaky_relu || after == Activation::leaky_relu)
    attributes("negative_slope", negative_slope);
}

Tensor BatchNorm::describe(const Tensors& inputs) const {
  const Tensor& input = inputs[kInput];
  const int64_t channels = input.size(1);
  nn::check_per_channel(name, "input's bias", inputs[kInputBias], input, channels);
  nn::check_per_channel(name, "weight", inputs[kWeight], input, channels);
  nn::check_per_channel(name, "bias", inputs[kBias], input, channels);
  check_buffer("running_mean", inputs[kRunningMean], input, DType::float32, channels);
  check_buffer("running_var", inputs[kRunningVar], input, DType::float32, channels);
  check_buffer("num_batches_tracked", inputs[kBatches], input, DType::int64, 1);
  check(training || (inputs[kRunningMean].defined() && inputs[kRunningVar].defined()),
        "batch_norm: evaluation needs running_mean and running_var");
  check(!training || ranks || input.numel() != channels,
        "batch_norm: training needs more than one value per channel, but the input is {}", input.shape());
  return planned(input.shape(), {input.dtype(), input.device(), Layout::channels_last});
}

bool BatchNorm::may_wait(const Record& record) const {
  // All ranks together may have only one value, and that error belongs to the call.
  return !ranks || record.inputs[kInput].numel() > record.inputs[kInput].size(1);
}

bool BatchNorm::can_pool(const Tensors& inputs, const nn::Epilogue::MaxPool& max_pool) const {
  const Tensor& input = inputs[kInput];
  const kernels::BatchNormTerms sizes{.dtype = input.dtype(),
                                      .rows = input.numel() / input.size(1),
                                      .channels = input.size(1),
                                      .before = before,
                                      .after = after};
  return input.device() == Device::cuda && !inputs[kResidual].defined() &&
         kernels::can_pool(sizes, nn::pooling_for(input, max_pool));
}

void BatchNorm::compute(const Record& record) {
  const Tensors& inputs = record.inputs;
  const Tensor& result = record.outputs[0];
  const Device device = result.device();
  const auto convolution = work_left_in(inputs[kInput]).convolve ? take_over_work(inputs[kInput]) : nullptr;
  const bool borrows = record.with_gradients && (is_fused || record.may_leave_work);
  const auto keep = [&](Input number, Tensor values) {
    if (pool && values.defined() && !kernels::aligned(values.data())) values = values.clone();
    return Saved(inputs[number], borrows && values.defined() ? borrow(values) : values);
  };
  terms = std::make_shared<NormTerms>(
      NormTerms{.input = keep(kInput, nn::channels_last(inputs[kInput])),
                .input_bias = keep(kInputBias, nn::dense_floats(inputs[kInputBias])),
                .weight = keep(kWeight, nn::dense_floats(inputs[kWeight])),
                .bias = keep(kBias, nn::dense_floats(inputs[kBias])),
                .before = before,
                .after = after,
                .negative_slope = static_cast<float>(negative_slope),
                .statistics = Tensor::empty({2 * result.size(1) + 1}, {.device = device}),
                .follows_convolution = convolution != nullptr});
  const auto bytes = [&](int64_t count) {
    return record.is_differentiable() ? Tensor::empty({count}, {DType::uint8, device}) : Tensor();
  };
  if (pool) {
    terms->routes = bytes(result.numel());
    terms->pool = nn::pooling_for(inputs[kInput], pool);
    terms->pool.routes = data_or_null<uint8_t>(terms->routes);
  }
  const kernels::RunningStatistics running{
      .mean = data_or_null<float>(inputs[kRunningMean]),
      .variance = data_or_null<float>(inputs[kRunningVar]),
      .batches = data_or_null<int64_t>(inputs[kBatches]),
      .cancelled_bias = before == Activation::none ? data_or_null<float>(*terms->input_bias) : nullptr,
      .momentum = static_cast<float>(momentum),
      .eps = static_cast<float>(eps),
      .fault = fault_word(device)};
  if (!training) finalize_for_evaluation(*terms, running);

  kernels::BatchNormForward last{terms->pointers(), running, nullptr, nullptr, {.reduce = false}};
  Tensor residual = inputs[kResidual];
  if (residual.defined()) {
    // A GPU can normalize the residual as it reads it, and keeps a bit for each element in its place.
    if (const auto& norm = work_left_in(residual).norm) {
      last.residual_norm = norm();
      last.terms.residual = last.residual_norm.input;
    }
    if (!kernels::ends_residual_block(last.terms)) {
      last.residual_norm = {};
      residual = nn::channels_last(residual);
      last.terms.residual = residual.data();
    }
    if (device == Device::cuda && kernels::ends_residual_block(last.terms)) {
      terms->gates = bytes(kernels::gate_bytes(last.terms));
      last.terms.gates = data_or_null<uint8_t>(terms->gates);
    } else if (after != Activation::none) {  // Backward needs the residual only for that activation's slope.
      terms->residual = keep(kResidual, residual);
    }
  }

  // With no backward to come, the convolution finishes its pixels while they are in the cache.
  if (!training && convolution && result.dtype() == DType::float32 && !record.is_differentiable()) {
    convolution->convolve(*kernels::normalizing_sink(last.terms));
    terms = nullptr;
    return record.set_result(inputs[kInput]);
  }
  const bool is_left = record.may_leave_work && !residual.defined() && !pool &&
                       (device == Device::cpu || (before == Activation::none && after == Activation::none &&
                                                  kernels::fit_of(last.terms).allows_fixed_forms()));
  last.passes.map = !is_left;
  last.output = is_left ? nullptr : record.result().data();
  if (training) last.passes.reduce = measure(last, device, ranks.get(), convolution.get());
  if (!training && convolution) convolution->store(inputs[kInput]);
  if (last.passes.reduce || last.passes.map) kernels::run(device, last);
  if (is_left) leave_unfinished(result, work_for_reader(terms));
}

autograd::Backward BatchNorm::derivative(const Record& record) const {
  if (ranks) autograd::mark_communicating(record.outputs[0]);
  return [*this](Tensor gradient, autograd::Gradients& inputs) {
    if (!grad_enabled())
      return run_gradient_kernels(terms, training, ranks.get(), std::move(gradient), inputs);
    check(!ranks, "backward: SyncBatchNorm has no second derivative, which create_graph needs");
    differentiate_with_operations(*terms, training, eps, gradient, inputs);
  };
}

}  // namespace ops

Tensor nn::batch_norm(Tensor input, const BatchNormArguments& arguments) {
  check_floating("batch_norm", input);
  check(input.dim() >= 2 && input.dim() <= 4 && input.size(1) > 0,
        "batch_norm: the input must be [N, C], [N, C, L] or [N, C, H, W], but is {}", input.shape());
  check(arguments.eps >= 0, "batch_norm: eps must not be negative, but is {}", arguments.eps);
  Tensor residual = arguments.residual;
  check_same_device("batch_norm", input, residual);
  if (residual.defined()) {
    check(residual.shape() == input.shape(), "batch_norm: the residual {} must have the input's shape, {}",
          residual.shape(), input.shape());
    residual = (input.dim() == 3 ? residual.unsqueeze(3) : residual).to(input.dtype());
  }
  const bool is_lines = input.dim() == 3;
  const bool spans_ranks = arguments.training && arguments.communicator && arguments.communicator->size() > 1;
  Tensor output = call(ops::BatchNorm{arguments.training, arguments.momentum, arguments.eps,
                                      spans_ranks ? arguments.communicator : nullptr, arguments.before,
                                      arguments.after, arguments.negative_slope},
                       is_lines ? input.unsqueeze(3) : std::move(input), arguments.input_bias,
                       arguments.weight, arguments.bias, std::move(residual), arguments.running_mean,
                       arguments.running_var, arguments.num_batches_tracked);
  return is_lines ? output.squeeze(3) : std::move(output);
}

}  // namespace wick
