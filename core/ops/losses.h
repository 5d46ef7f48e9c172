// The losses of torch.nn.functional. Each gives float32.
#pragma once

#include <wick/core/tensor.h>

namespace wick::nn {

/// The mean of no samples is 0. `batchmean` divides the sum by the size of the first dimension.
enum class Reduction : uint8_t { mean, sum, none, batchmean };

/// As `ignore_index`, it makes every label count. Ranks then needn't compare their counts.
inline constexpr int64_t kIgnoreNothing = INT64_MIN;

struct LossOptions {
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
  int64_t ignore_index = -100;
  /// If defined, three float32 to which the loss adds the samples' summed loss, the number whose first
  /// highest score is their label's, and the number of samples.
  Tensor loss_and_correct;
  Tensor weight;  ///< Of each class. The mean over labels is then a weighted one.
};

/// Scores are [N, classes, ...], and labels int64 [N, ...]. A label out of range is an error: at once on the
/// CPU, and on a GPU when the host next waits for it. In place of labels, cross_entropy() also takes
/// probabilities of the scores' shape.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const LossOptions& options = {});
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels, const LossOptions& options = {});

/// For the losses that compare each element with a target. The target has the input's shape, or is one
/// number. The weights are broadcast to the input.
struct ElementLossOptions {
  Reduction reduction = Reduction::mean;
  /// Multiplies each element's loss. As in PyTorch, the mean of mse_loss() and l1_loss() is then divided by
  /// the weights' sum, and that of the others by the number of elements.
  Tensor weight;
  Tensor pos_weight;        ///< For binary_cross_entropy_with_logits(): the weight of a target of 1.
  double beta = 1;          ///< For smooth_l1_loss(): the error below which it is a square.
  bool log_target = false;  ///< For kl_div(): whether the target is a logarithm, as the input is.
};

Tensor mse_loss(const Tensor& input, const Tensor& target, const ElementLossOptions& options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, const ElementLossOptions& options = {});
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const ElementLossOptions& options = {});
/// An input or a target outside [0, 1] is an error: at once on the CPU, and on a GPU when the host next
/// waits.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const ElementLossOptions& options = {});
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const ElementLossOptions& options = {});
Tensor kl_div(const Tensor& input, const Tensor& target, const ElementLossOptions& options = {});

}  // namespace wick::nn
