#include <algorithm>
#include <cmath>
#include <vector>

#include <wick/apps/trainer/metrics.h>
#include <wick/core/ops/losses.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

/// The mask of the labels that aren't ignored.
Tensor counted_labels(const char* name, const Tensor& scores, const Tensor& labels, int64_t ignore_index) {
  check(scores.dim() >= 2 && scores.size(1) > 0, "{}: the scores must be [batch, classes, ...], but are {}",
        name, scores.shape());
  Shape wanted = scores.shape();
  wanted.erase(wanted.begin() + 1);
  check(labels.shape() == wanted && labels.dtype() == DType::int64,
        "{}: the scores {} need int64 labels of shape {}, but got {} {}", name, scores.shape(), wanted,
        labels.dtype(), labels.shape());
  return labels.ne(ignore_index);
}

double first_over_second(const Tensor& sums) { return sums[0].item() / sums[1].item(); }

MetricSums share_of(const Tensor& right, const Tensor& counted) {
  return {stack({right.logical_and(counted).sum(), counted.sum()}), first_over_second};
}

/// The mean over the classes of `score(right, present)`. `right` counts a class's right predictions, and
/// `present` its predictions and its labels together.
MetricSums mean_over_classes(const char* name, const Tensor& scores, const Tensor& labels,
                             int64_t ignore_index, double (*score)(double right, double present)) {
  const Tensor counted = counted_labels(name, scores, labels, ignore_index).flatten();
  const Tensor wanted = where(counted, labels.flatten(), 0);
  const Tensor found = scores.detach().argmax(1).flatten();
  const Tensor none = Tensor::zeros({scores.size(1)}, {.device = scores.device()});
  const Tensor ones = counted.to(DType::float32);
  const auto mean = [score](const Tensor& sums) {
    const std::vector<double> right = sums[0].to_vector();
    const std::vector<double> present = sums[1].to_vector();
    double total = 0;
    double classes = 0;
    for (size_t label = 0; label < right.size(); ++label) {
      if (present[label] == 0) continue;
      total += score(right[label], present[label]);
      classes += 1;
    }
    return total / classes;
  };
  return {stack({none.scatter_add(0, wanted, ones * found.eq(wanted)),
                 none.scatter_add(0, wanted, ones).scatter_add(0, found, ones)}),
          mean};
}

}  // namespace

MetricSums accuracy(const Tensor& scores, const Tensor& labels, int64_t ignore_index) {
  const Tensor counted = counted_labels("accuracy", scores, labels, ignore_index);
  return share_of(scores.detach().argmax(1).eq(labels), counted);
}

MetricSums top_k_accuracy(const Tensor& scores, const Tensor& labels, int64_t k, int64_t ignore_index) {
  check(k >= 1, "top_k_accuracy: k must be at least 1, but is {}", k);
  const Tensor counted = counted_labels("top_k_accuracy", scores, labels, ignore_index);
  const Tensor best = scores.detach().topk(std::min(k, scores.size(1)), 1).indices;
  return share_of(best.eq(labels.unsqueeze(1)).any(1), counted);
}

MetricSums f1_score(const Tensor& scores, const Tensor& labels, int64_t ignore_index) {
  return mean_over_classes("f1_score", scores, labels, ignore_index,
                           [](double right, double present) { return 2 * right / present; });
}

MetricSums mean_iou(const Tensor& scores, const Tensor& labels, int64_t ignore_index) {
  return mean_over_classes("mean_iou", scores, labels, ignore_index,
                           [](double right, double present) { return right / (present - right); });
}

MetricSums perplexity(const Tensor& logits, const Tensor& labels, int64_t ignore_index) {
  const Tensor counted = counted_labels("perplexity", logits, labels, ignore_index);
  const Tensor total = nn::cross_entropy(logits.detach(), labels,
                                         {.reduction = nn::Reduction::sum, .ignore_index = ignore_index});
  return {stack({total, counted.sum().to(DType::float32)}),
          [](const Tensor& sums) { return std::exp(first_over_second(sums)); }};
}

MetricSums mean_absolute_error(const Tensor& estimates, const Tensor& targets) {
  check(estimates.shape() == targets.shape(), "mean_absolute_error: the estimates are {}, but the targets {}",
        estimates.shape(), targets.shape());
  const Tensor total =
      nn::l1_loss(estimates.detach().to(DType::float32), targets.detach(), {nn::Reduction::sum});
  return {stack({total, Tensor::full({}, static_cast<double>(targets.numel()), total.options())}),
          first_over_second};
}

}  // namespace wick::trainer
