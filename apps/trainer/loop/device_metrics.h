#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <wick/apps/trainer/loop/progress.h>
#include <wick/apps/trainer/task.h>
#include <wick/core/engine/mean_log.h>
#include <wick/kernels/status/status.h>

namespace wick::trainer {

/// Throws unless files, keys and printed lines can all hold the name as it is. `marks` are the characters
/// that it may have besides letters and digits.
void check_name(const char* kind, const std::string& name, std::string_view marks);

/// Sums a task's loss and metrics in a kernels::StepSums on the device.
class DeviceMetrics final : public Metrics {
 public:
  explicit DeviceMetrics(Device device);

  /// `has_others` says whether the sums will cover other batches too, on this rank or another.
  void begin_batch(int64_t samples, bool has_others);
  void add(const std::string& name, const Tensor& values) override;
  Tensor tally() override;
  /// Checks the loss that the task has returned, and adds it unless the task has reported another.
  void end_batch(const Tensor& loss);
  /// For a backward inside the batch, after which the task may still report this loss.
  void before_backward(const Tensor& loss);
  /// A collective after the last batch. It adds the means that have counts of their own to the sums.
  void pool_counted_means(dist::Communicator& ranks);

  /// The StepSums, as floats.
  const Tensor& sums() const { return sums_; }
  /// Names the sums that have reached the host.
  Totals totals(const kernels::StepSums& sums) const;

  /// A collective that throws unless each sum means the same on all ranks.
  void require_same_names(dist::Communicator& ranks) const;

 private:
  /// A part of a metric that is a mean over its own count, such as that of the labels that aren't ignored.
  struct CountedPart {
    Tensor sum_and_count;
    int64_t samples = 0;
  };

  /// Takes such parts of the metric whose sum is at `place`, and returns the rest of its mean.
  Tensor take_counted_parts(int64_t place, const Tensor& values);

  Tensor sums_;
  std::map<std::pair<int64_t, int>, CountedPart> counted_;  ///< By that place, and their order in the metric.
  std::vector<std::string> names_;                          ///< In the order of their sums.
  bool classifies_ = false;

  // Of the current batch.
  int64_t samples_ = 0;
  bool has_loss_ = false;
  std::optional<autograd::MeanLog> means_;
};

}  // namespace wick::trainer
