// What a task measures besides its loss.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <wick/core/tensor.h>

namespace wick::trainer {

/// A batch's part of a metric that is no mean of the batches' values, such as an F1 score. The trainer adds
/// up the sums of all batches and ranks, and only then calls the function.
///
/// Within a step or a test batch the sums are float32, so counts are exact up to 16 million on all ranks
/// together.
struct MetricSums {
  Tensor sums;  ///< Of any shape, but the same for every batch.
  /// Gets the sums of a step, an epoch or a test set, as float32 on the CPU.
  std::function<double(const Tensor& sums)> value;
};

/// Collects what a task measures, on the device and without waiting for it. Names are made of letters, digits
/// and `_-./@`. All ranks add the same ones in the same order, for an empty batch too.
class Metrics {
 public:
  virtual ~Metrics() = default;

  /// Takes a metric's mean over the batch, or values to take that mean of. The trainer reports its mean over
  /// all ranks' samples. The name "loss" takes the place of the task's loss in the reports.
  virtual void add(const std::string& name, const Tensor& values) = 0;

  ///     metrics.add("miou", trainer::mean_iou(logits, batch["mask"]));
  virtual void add(const std::string& name, const MetricSums& metric) = 0;

  /// For nn::LossOptions::loss_and_correct. That loss is then the one reported, along with the accuracy.
  virtual Tensor loss_and_correct() = 0;
};

// Scores are [N, classes, ...] and labels int64 [N, ...], as for nn::cross_entropy(). The class with the
// first highest score is the prediction. If no label counts, the value is NaN.

/// The share of the labels that are predicted.
MetricSums accuracy(const Tensor& scores, const Tensor& labels, int64_t ignore_index = -100);
/// The share of the labels that are among the `k` highest scores.
MetricSums top_k_accuracy(const Tensor& scores, const Tensor& labels, int64_t k, int64_t ignore_index = -100);
/// The mean of the classes' F1 scores. A class that is neither a label nor a prediction is left out.
MetricSums f1_score(const Tensor& scores, const Tensor& labels, int64_t ignore_index = -100);
/// The same mean of the classes' intersections over their unions.
MetricSums mean_iou(const Tensor& scores, const Tensor& labels, int64_t ignore_index = -100);
/// The exponential of the mean cross-entropy of logits.
MetricSums perplexity(const Tensor& logits, const Tensor& labels, int64_t ignore_index = -100);

/// Over all elements. Both tensors have one shape.
MetricSums mean_absolute_error(const Tensor& estimates, const Tensor& targets);

/// What makes one epoch better than another, on the validation set or else the test set.
struct Goal {
  /// "loss", "accuracy" or a metric's name. Without one, it is the highest accuracy, if there is any.
  /// Among equals, the lowest loss wins.
  std::string metric;
  bool is_highest = false;
};

inline Goal highest(const std::string& metric) { return {metric, true}; }
inline Goal lowest(const std::string& metric) { return {metric, false}; }

}  // namespace wick::trainer
