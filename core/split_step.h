#pragma once

// A step's loss is its batches' sums divided by their counts, all of them together. A batch's weight is right
// for a mean over its samples. A *counted mean* divides by something that depends on the data instead, so its
// gradient needs a further factor: the batch's count per sample, divided by the step's. That ratio of a count
// to its samples is called a *density* here. If no label is ignored, the factor is exactly 1.
//
// Ranks add up their counts before backward starts. Accumulated batches can't know the counts of later ones,
// so each uses the density so far, and first converts the gradients of the earlier ones to it. That works
// only if all parts of those gradients need the same conversion, which a kernel checks.

#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include <wick/core/autograd.h>

namespace wick {
class Shards;
}  // namespace wick

namespace wick::autograd {

struct PassOptions;
struct Node;

/// What a counted mean was divided by.
struct MeanCount {
  std::function<Tensor()> get;  ///< Computes it, as one number. Only a split step asks for that.
  double full = NAN;            ///< Its value if nothing is ignored, for a count that has one.
  bool is_learned = false;      ///< Whether it has a gradient.

  /// As a float32 of no dimensions.
  Tensor value() const { return get().to(DType::float32).view({}); }
};

/// Returns a mean as one that a split step must correct. `counted` is its count or, with `ignored`, its
/// labels.
Tensor mark_counted_mean(const char* name, const Tensor& mean, const Tensor& counted,
                         std::optional<int64_t> ignored = {});

/// What one backward of each batch has gathered since the step began.
struct Accumulation {
  Tensor totals;                ///< This rank's counts of each mean, and last its samples.
  Tensor densities;             ///< Those that the gradients so far were made with.
  bool has_plain_part = false;  ///< Whether some of those gradients came from no counted mean.
  /// The leaves that hold them, with each gradient's version, which shows whether others have added to it.
  std::unordered_map<std::shared_ptr<Node>, uint64_t> versions;
};

/// An Accumulation for a batch's first backward, one for its second, and so on.
struct StepCounts {
  std::unordered_map<int, Accumulation> backwards;
};

/// One rank's batch in a step that has others.
struct BatchPart {
  int ranks = 1;
  int64_t samples = 0;
  std::shared_ptr<StepCounts> step;  ///< Null unless the step accumulates.
  bool ends_step = true;
  int backwards = 0;  ///< Those of this batch so far that had counted means.
};

/// Returns a loss that was multiplied by a batch's weight as one that tells backward so. `part` may be null.
Tensor mark_share(Tensor weighted, const std::shared_ptr<BatchPart>& part);

/// The ranks among which a leaf's gradient is averaged.
struct Replicas {
  std::function<void(const Tensor&)> sum;  ///< An all-reduce.
  std::function<bool()> are_paused;        ///< Whether a backward now would stay on this rank.
  /// Leaves to which the other ranks may give a gradient, even if this rank's backward misses them.
  std::vector<Tensor> filled_by_others;
  std::shared_ptr<Shards> shards;  ///< Set once an optimizer is sharded.
  /// If set, a backward calls it for each leaf that it will reach, before it writes any gradient.
  std::function<void()> before_backward;
};

/// Lives as long as a backward. If that is of a share of a step, this gives each counted mean its factor, and
/// converts the gradients of the step's earlier batches.
class SplitBackward {
 public:
  SplitBackward(const Tensor& output, const PassOptions& options);
  ~SplitBackward();
  SplitBackward(const SplitBackward&) = delete;
  SplitBackward& operator=(const SplitBackward&) = delete;

 private:
  std::shared_ptr<BatchPart> part_;
  Accumulation* accumulation_ = nullptr;  ///< In the part's step.
};

}  // namespace wick::autograd
