#include <wick/core/engine/background.h>
#include <wick/core/engine/split_step.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/core/step_share.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/loss/loss.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

using autograd::Saved;

void check_arguments(const char* name, const Tensor& scores, const Tensor& labels, bool logits,
                     const LossOptions& options) {
  check_floating(name, scores);
  check_same_device(name, scores, labels);
  check_same_device(name, scores, options.loss_and_correct);
  check(scores.dim() >= 2 && scores.size(1) > 0, "{}: the scores must be [batch, classes, ...], but are {}",
        name, scores.shape());
  check(scores.numel() / scores.size(1) < 1 << 30 && scores.size(1) < 1 << 24,
        "{}: the scores {} are too large", name, scores.shape());
  if (!logits || !is_floating(labels.dtype()) || labels.shape() != scores.shape()) {
    Shape wanted = scores.shape();
    wanted.erase(wanted.begin() + 1);
    check(labels.shape() == wanted, "{}: the scores {} need labels of shape {}, but got {}", name,
          scores.shape(), wanted, labels.shape());
    check(labels.dtype() == DType::int64, "{}: the labels must be int64, but are {}", name, labels.dtype());
  }
  check(options.label_smoothing >= 0 && options.label_smoothing <= 1,
        "{}: label_smoothing must lie from 0 to 1, but is {}", name, options.label_smoothing);
  const Tensor& sums = options.loss_and_correct;
  if (!sums.defined()) return;
  check(sums.numel() == 3 && sums.dtype() == DType::float32 && sums.is_contiguous(),
        "{}: loss_and_correct must be three dense float32, but is {} {} with the strides {}", name,
        sums.dtype(), sums.shape(), sums.strides());
}

/// Rows of scores against labels, in one pass each way.
Tensor fused_loss(const char* name, const Tensor& input, bool logits, const Tensor& given_labels,
                  const LossOptions& options) {
  const Device device = input.device();
  const Tensor scores = input.detach().contiguous();
  const Tensor labels = given_labels.contiguous();
  const kernels::Classification batch{.dtype = scores.dtype(),
                                      .rows = scores.size(0),
                                      .classes = static_cast<int>(scores.size(1)),
                                      .scores = scores.data(),
                                      .logits = logits,
                                      .labels = labels.data<int64_t>(),
                                      .ignored_label = options.ignore_index,
                                      .smoothing = static_cast<float>(options.label_smoothing)};
  const bool per_row = options.reduction == Reduction::none;
  Tensor loss = Tensor::empty(per_row ? labels.shape() : Shape{}, {.device = device});
  const Tensor divisor = Tensor::empty({}, {.device = device});
  kernels::run(device, kernels::Loss{.batch = batch,
                                     .each = per_row ? loss.data<float>() : nullptr,
                                     .total = per_row ? nullptr : loss.data<float>(),
                                     .mean = options.reduction == Reduction::mean,
                                     .divisor = divisor.data<float>(),
                                     .loss_and_correct = data_or_null<float>(options.loss_and_correct),
                                     .fault = fault_word(device)});
  if (device == Device::cpu) throw_if_faulted(device);

  auto backward = [batch, per_row, divisor, x = Saved(scores), y = Saved(labels)](
                      const Tensor& gradient, autograd::Gradients& inputs) {
    const Tensor dy = gradient.contiguous();
    Tensor dx = empty_like(*x, {y->size(0), batch.classes});  // Reading both checks that neither has changed.
    kernels::run(dy.device(),
                 kernels::LossGradient{batch, dy.data<float>(), per_row, divisor.data<float>(), dx.data()});
    inputs.add(0, std::move(dx));
  };
  return autograd::record_builtin(name, std::move(loss), {input}, std::move(backward));
}

/// The same with probabilities as targets, or with the classes' weights, from ordinary operations.
Tensor general_loss(const char* name, const Tensor& scores, bool logits, const Tensor& target,
                    const LossOptions& options) {
  const int64_t classes = scores.size(1);
  const bool has_labels = target.dim() == 1;
  const Tensor weight = options.weight.defined()
                            ? per_channel(name, "weight", options.weight, scores, classes)
                            : Tensor::ones({classes}, {.device = scores.device()});
  const Tensor terms = (logits ? log_softmax(scores.to(DType::float32)) : scores) * -weight;
  const Tensor labels = has_labels ? target : target.argmax(1);
  const Tensor counted = labels.ne(has_labels ? static_cast<double>(options.ignore_index) : -1);
  const Tensor index = where(counted, labels, 0);
  Tensor losses = has_labels ? terms.gather(1, index.unsqueeze(1)).squeeze(1) : (terms * target).sum(1);
  if (options.label_smoothing > 0)
    losses = losses * (1 - options.label_smoothing) + terms.mean(1) * options.label_smoothing;
  losses = where(counted, losses, 0);
  if (options.loss_and_correct.defined())
    options.loss_and_correct.view({3}).add_(
        stack({losses.detach(), scores.argmax(1).eq(labels).logical_and(counted), counted}).sum(1));
  if (!has_labels || options.reduction != Reduction::mean) return reduce_losses(losses, options.reduction);
  return mean_over(losses.sum(), (weight.index_select(0, index) * counted).sum());
}

/// fused_loss(), whose mean is over the labels that aren't ignored.
Tensor label_loss(const char* name, const Tensor& scores, bool logits, const Tensor& labels,
                  const LossOptions& options) {
  Tensor loss = fused_loss(name, scores, logits, labels, options);
  if (options.reduction != Reduction::mean || options.ignore_index == kIgnoreNothing) return loss;
  const auto count = [saved = Saved(labels), ignored = options.ignore_index] {
    return saved->ne(ignored).sum();
  };
  return autograd::mark_counted_mean(name, std::move(loss), {count, static_cast<double>(labels.numel())});
}

Tensor classify(const char* name, const Tensor& scores, bool logits, const Tensor& target,
                LossOptions options) {
  if (scores.dim() == 1) {  // One sample.
    check(target.dim() == 0 || is_floating(target.dtype()),
          "{}: the scores must be [batch, classes, ...], but are {}", name, scores.shape());
    return classify(name, scores.unsqueeze(0), logits, target.unsqueeze(0), options).view({});
  }
  check_arguments(name, scores, target, logits, options);
  if (options.reduction == Reduction::batchmean) {
    options.reduction = Reduction::none;
    return reduce_losses(classify(name, scores, logits, target, options), Reduction::batchmean);
  }
  const bool has_labels = !is_floating(target.dtype());
  const auto loss = has_labels && !options.weight.defined() ? label_loss : general_loss;
  if (scores.dim() == 2) return loss(name, scores, logits, target, options);
  const auto as_rows = [](const Tensor& tensor) { return tensor.flatten(2).transpose(1, 2).flatten(0, 1); };
  const Tensor result =
      loss(name, as_rows(scores), logits, has_labels ? target.flatten() : as_rows(target), options);
  return options.reduction == Reduction::none ? result.view(scores.detach().select(1, 0).shape()) : result;
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const LossOptions& options) {
  return classify("cross_entropy", logits, true, labels, options);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels, const LossOptions& options) {
  return classify("nll_loss", log_probabilities, false, labels, options);
}

}  // namespace wick::nn
