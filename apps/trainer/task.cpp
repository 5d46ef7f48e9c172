#include <cmath>

#include <wick/apps/trainer/task.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/functional.h>

namespace wick::trainer {
namespace {

const Tensor& labels_of(const data::Batch& batch) {
  check(batch.labels.defined(),
        "the data set has no tensor called \"labels\" to classify by; give the recipe a task");
  return batch.labels;
}

}  // namespace

void Classification::prepare(Setup& setup) {
  has_classes_ = setup.train_set().labels().defined();
  std::vector<double> weights = options.class_weights;
  if (weights.empty() && !options.balance_classes) return;
  const data::Dataset& set = setup.train_set();
  check(!set.lazy(),
        "class weights need all labels in advance, but the data set is lazy; give the recipe a selection "
        "with weights instead");
  check(!set.classes().empty(), "the data set has no classes to weigh");
  std::vector<double> counts(set.classes().size());
  for (const double label : set.labels().to_vector()) counts[static_cast<size_t>(label)] += 1;
  if (options.balance_classes) {
    check(weights.empty(), "give either class_weights or balance_classes");
    for (const double count : counts) weights.push_back(count > 0 ? 1 / count : 0);
  }
  check(weights.size() == counts.size(), "there are {} class weights, but the data has {} classes",
        weights.size(), counts.size());
  double total = 0;
  for (size_t label = 0; label < weights.size(); ++label) {
    check(weights[label] >= 0 && std::isfinite(weights[label]), "the weight of the class \"{}\" is {}",
          set.classes()[label], weights[label]);
    total += weights[label] * counts[label];
  }
  check(total > 0, "the class weights are 0 for all training samples");
  for (double& weight : weights) weight *= static_cast<double>(set.size()) / total;
  class_weights_ = Tensor::from(weights, {std::ssize(weights)}, {.device = setup.job().device});
}

Tensor Classification::loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) {
  const Tensor& labels = labels_of(batch);
  return nn::cross_entropy(
      model(batch.images), labels,
      {.reduction = class_weights_.defined() ? nn::Reduction::batchmean : nn::Reduction::mean,
       .label_smoothing = options.label_smoothing,
       .ignore_index =
           has_classes_ || batch.tensors.empty() ? nn::kIgnoreNothing : nn::LossOptions().ignore_index,
       .loss_and_correct = metrics.loss_and_correct(),
       .weight = class_weights_});
}

Tensor Classification::evaluate(nn::Module& model, const data::Batch& batch, Metrics& metrics) {
  const Tensor& labels = labels_of(batch);
  return nn::cross_entropy(logits_over_views(model, batch.images, options.views), labels,
                           {.loss_and_correct = metrics.loss_and_correct()});
}

}  // namespace wick::trainer
