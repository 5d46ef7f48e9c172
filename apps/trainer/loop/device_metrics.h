#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <wick/apps/trainer/job.h>
#include <wick/apps/trainer/loop/progress.h>
#include <wick/apps/trainer/metrics.h>
#include <wick/core/engine/mean_log.h>
#include <wick/kernels/status/status.h>

namespace wick::trainer {

/// Throws unless files, keys and printed lines can all hold the name as it is. `marks` are the characters
/// that it may have besides letters and digits.
void check_name(const char* kind, const std::string& name, std::string_view marks);

/// Sums a task's loss and metrics on the device.
class DeviceMetrics final : public Metrics {
 public:
  explicit DeviceMetrics(Device device);

  /// `has_others` says whether the sums will cover other batches too, on this rank or another.
  void begin_batch(int64_t samples, bool has_others);
  void add(const std::string& name, const Tensor& values) override;
  void add(const std::string& name, const MetricSums& metric) override;
  Tensor loss_and_correct() override;
  /// For a backward inside the batch, after which the task may still report this loss.
  void before_backward(const Tensor& loss);
  /// Checks the loss that the task has returned, and adds it unless the task has reported another.
  void end_batch(const Tensor& loss);

  /// A kernels::StepSums, as floats.
  const Tensor& sums() const { return sums_; }
  /// All other sums, or none. A larger tensor takes over when they need more room, but each keeps its index.
  const Tensor& metric_sums() const { return metric_sums_; }
  /// Names the sums that have reached the host.
  Totals totals(const kernels::StepSums& sums, const std::vector<double>& metric_sums) const;

  /// A collective that throws unless each sum means the same on all ranks.
  void require_same_names(dist::Communicator& ranks) const;

 private:
  /// What a stretch of metric_sums() holds. Its last element counts the samples that it covers.
  struct Entry {
    enum class Kind : uint8_t {
      mean,  ///< The sum of the batches' means, each times its samples.
      /// A sum and a count, for a part of a mean that has a count of its own, such as that of the labels that
      /// aren't ignored.
      counted_part,
      function,  ///< A MetricSums.
    };

    std::string name;
    Kind kind = Kind::mean;
    Shape shape;
    int part = 0;  ///< Which of the metric's counted parts it is, from 1.
    std::function<double(const Tensor&)> value;
    int64_t begin = 0, end = 0;
  };

  /// The stretch of the entry with this name and part, which is added if it is new.
  Tensor place_of(Entry entry);

  Tensor sums_, metric_sums_;
  std::vector<Tensor> outgrown_;  ///< A captured step may still use them.
  std::vector<Entry> entries_;
  bool classifies_ = false;

  // Of the current batch.
  int64_t samples_ = 0;
  bool has_loss_ = false;
  std::optional<autograd::MeanLog> means_;
};

}  // namespace wick::trainer
