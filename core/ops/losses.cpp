#include <wick/core/engine/node.h>
#include <wick/core/graph/record.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/core/shape.h>
#include <wick/core/split_step.h>
#include <wick/core/step_share.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/loops/row_layout.h>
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

/// Rows of scores against labels or probabilities, perhaps with the classes' weights, from ordinary
/// operations.
Tensor general_loss(const char* name, const Tensor& scores, bool logits, const Tensor& target,
                    const LossOptions& options) {
  const int64_t classes = scores.size(1);
  const bool has_labels = target.dim() == 1;
  check_per_channel(name, "weight", options.weight, scores, classes);
  const Tensor weight = options.weight.defined() ? options.weight.to(DType::float32)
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

/// [batch, classes, ...] as a row of classes for each pixel.
Tensor as_rows(const Tensor& tensor) {
  return tensor.dim() == 2 ? tensor : tensor.flatten(2).transpose(1, 2).flatten(0, 1);
}

/// Whether the kernel reads [batch, classes, pixels] where they lie, though the classes aren't last in
/// memory.
bool is_read_by_pixels(const Tensor& scores) {
  return scores.device() == Device::cuda && scores.dim() == 3 && scores.is_contiguous() &&
         kernels::RowLayout::suits_single_threads(scores.size(1), scores.size(2));
}

/// The general loss against plain labels, in one pass each way. The inputs are the scores, which are rows or
/// [batch, classes, pixels], a vector of labels, and the sums that the pass adds to.
struct LabelLoss {
  const char* name;
  bool logits;
  LossOptions options;
  Tensor scores, labels;
  Tensor kept;  ///< For the gradient: the divisor, and the rows' normalizers.

  void list(Attributes& attributes) {
    constexpr const char* reductions[] = {"mean", "sum", "none"};
    attributes.text("reduction", reductions[static_cast<int>(options.reduction)]);
    attributes("label_smoothing", options.label_smoothing)("ignore_index", options.ignore_index);
  }
  static bool changes(size_t input) { return input == 2; }
  bool is_per_row() const { return options.reduction == Reduction::none; }

  Tensor describe(const Tensors& inputs) const {
    return planned(is_per_row() ? inputs[1].shape() : Shape{}, {.device = inputs[0].device()});
  }

  kernels::Classification batch_of(const Tensor& rows, const Tensor& classes) const {
    return {.dtype = rows.dtype(),
            .rows = classes.numel(),
            .classes = static_cast<int>(rows.size(1)),
            .scores = rows.data(),
            .logits = logits,
            .labels = classes.data<int64_t>(),
            .ignored_label = options.ignore_index,
            .smoothing = static_cast<float>(options.label_smoothing),
            .normalizers = kept.data<float>() + 1,
            .stride = is_read_by_pixels(rows) ? rows.size(2) : 1};
  }

  void compute(const Record& record) {
    const Device device = record.inputs[0].device();
    scores = record.inputs[0];
    if (!is_read_by_pixels(scores)) scores = scores.transpose(1, -1).contiguous().transpose(1, -1);
    labels = record.inputs[1].contiguous();
    kept = Tensor::empty({1 + 2 * labels.numel()}, {.device = device});
    auto* loss = record.result().data<float>();
    kernels::run(
        device, kernels::Loss{batch_of(scores, labels), is_per_row() ? loss : nullptr,
                              is_per_row() ? nullptr : loss, options.reduction == Reduction::mean,
                              kept.data<float>(), data_or_null<float>(record.inputs[2]), fault_word(device)});
    if (device == Device::cpu) throw_if_faulted(device);
  }

  autograd::Backward derivative(const Record& record) const {
    return [op = LabelLoss{name, logits, options, {}, {}, kept}, x = Saved(record.inputs[0], scores),
            y = Saved(labels)](const Tensor& gradient, autograd::Gradients& inputs) {
      if (grad_enabled()) {
        return autograd::differentiate_spelled_out(gradient, inputs, {x()}, [&](const Tensors& terms) {
          return general_loss(op.name, as_rows(terms[0]), op.logits, *y, op.options);
        });
      }
      const Tensor dy = gradient.contiguous();
      Tensor dx = allocate(planned_like(*x, x->dtype()));
      kernels::run(dy.device(), kernels::LossGradient{op.batch_of(*x, *y), dy.data<float>(), op.is_per_row(),
                                                      op.kept.data<float>(), dx.data()});
      inputs.add(0, std::move(dx));
    };
  }
};

Tensor fused_loss(const char* name, const Tensor& scores, bool logits, const Tensor& labels,
                  const LossOptions& options) {
  Tensor loss =
      call(LabelLoss{name, logits, {options.reduction, options.label_smoothing, options.ignore_index}},
           scores, labels, options.loss_and_correct);
  if (options.reduction != Reduction::mean || options.ignore_index == kIgnoreNothing) return loss;
  return autograd::mark_counted_mean(name, loss, labels, options.ignore_index);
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
  const auto loss = has_labels && !options.weight.defined() ? fused_loss : general_loss;
  if (scores.dim() == 2) return loss(name, scores, logits, target, options);
  const Tensor result = loss(name, loss == fused_loss ? scores.flatten(2) : as_rows(scores), logits,
                             has_labels ? target.flatten() : as_rows(target), options);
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
