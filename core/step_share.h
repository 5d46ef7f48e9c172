// How a batch's loss counts in a step that several ranks, or several accumulated batches, make together.
//
// cross_entropy() and nll_loss() divide by the labels that aren't ignored, or by their classes' weights, and
// one rank's batch may have many more of those than another's. A backward that is given `batch.weight`
// divides by the whole step's count instead, so the gradient is that of one batch with all the step's
// samples. The loss's own value stays the batch's mean. A plain backward() gives PyTorch's gradient, and so
// does a weight that was first stored in a double.
//
// The counts stay on the device, so the step can be captured. Ranks add them up in one small all-reduce
// before a backward that isn't under no_sync(), and so must all compute the same losses. nn::kIgnoreNothing
// saves that.
//
// Such means may be scaled, and added to each other and to plain means. In these cases the right gradient
// can't be known in time, so backward reports an error once the counts really differ:
// - Batches are accumulated, and their loss has terms with different counts. Use larger batches or more
//   ranks.
// - Another backward has added to accumulated gradients. Add the losses, and call backward once for each
//   batch.
// - One backward serves several batches. Give each its own.
// - There are several ranks, but no DistributedDataParallel.
// - A mean is multiplied by a learned factor, or divided by learned weights. Detach them if they needn't
//   learn.
//
// A summed loss that is divided by a fixed number for each sample always works. A function of a batch's mean
// that isn't linear, such as its square root, depends on the split whatever the mean divides by.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include <wick/core/tensor.h>

namespace wick {

namespace autograd {
struct BatchPart;
struct StepCounts;
}  // namespace autograd

/// A batch's share of a step, which is the type of `batch.weight`. As a number, it is what a mean over the
/// batch's samples must be multiplied by. A mean over anything else, such as the labels that aren't ignored,
/// needs the other batches' counts too. Backward finds those, if it is given the share itself or a loss that
/// was multiplied by it:
///
///     loss.backward(batch.weight);
///     (loss * batch.weight).backward();
///
/// It stays a share when it is multiplied or divided by a number.
class StepShare {
 public:
  /// A plain number, which knows of no other batch.
  StepShare(double weight = 1) : weight_(weight) {}  // NOLINT(google-explicit-constructor)
  operator double() const { return weight_; }        // NOLINT(google-explicit-constructor)

  /// Null if the batch is a whole step.
  const std::shared_ptr<autograd::BatchPart>& part() const { return part_; }

  StepShare& operator*=(double factor) { return *this = {weight_ * factor, part_}; }
  StepShare& operator/=(double divisor) { return *this = {weight_ / divisor, part_}; }

  // These are templates, so that no number is converted to a share for their sake.
  template <std::same_as<StepShare> Share, class Number>
    requires std::is_arithmetic_v<Number>
  friend StepShare operator*(Share share, Number factor) {
    return share *= static_cast<double>(factor);
  }
  template <std::same_as<StepShare> Share, class Number>
    requires std::is_arithmetic_v<Number>
  friend StepShare operator*(Number factor, Share share) {
    return share *= static_cast<double>(factor);
  }
  template <std::same_as<StepShare> Share, class Number>
    requires std::is_arithmetic_v<Number>
  friend StepShare operator/(Share share, Number divisor) {
    return share /= static_cast<double>(divisor);
  }
  friend Tensor operator*(const Tensor& loss, const StepShare& share) { return share.weigh(loss); }
  friend Tensor operator*(const StepShare& share, const Tensor& loss) { return share.weigh(loss); }

 private:
  friend class StepDivider;
  StepShare(double weight, std::shared_ptr<autograd::BatchPart> part)
      : weight_(weight), part_(std::move(part)) {}
  Tensor weigh(const Tensor& loss) const;

  double weight_;
  std::shared_ptr<autograd::BatchPart> part_;
};

/// Gives a rank's batches their shares, one after the other. A data::Loader has one; a program that makes its
/// own batches can use another.
class StepDivider {
 public:
  struct Sizes {
    int ranks = 1;
    int64_t samples = 0;        ///< In this rank's batch.
    int64_t batch_samples = 0;  ///< In all ranks' batches together.
    int64_t step_samples = 0;   ///< In all of the step's batches, on all ranks.
  };

  /// A new step begins once the last one has had all its samples, or when `step_samples` changes.
  StepShare next(const Sizes& sizes);
  /// Leaves out a batch of the unfinished step, if there is one.
  void skip(int64_t batch_samples);

 private:
  int64_t step_samples_ = 0, samples_left_ = 0;
  std::shared_ptr<autograd::StepCounts> step_;
};

/// `sum / count`, or `sum` if the count is 0; each is one number. Use it for a mean of your own whose count
/// depends on the data, such as one over a mask. A share's backward then divides by the whole step's count.
Tensor mean_over(const Tensor& sum, const Tensor& count);

}  // namespace wick
