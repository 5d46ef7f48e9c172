#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include <wick/apps/trainer/loop/device_metrics.h>
#include <wick/apps/trainer/loop/registration_check.h>
#include <wick/apps/trainer/loop/rehearsal.h>
#include <wick/apps/trainer/loop/status.h>
#include <wick/apps/trainer/loop/train_state.h>
#include <wick/core/graph/replay.h>
#include <wick/data/loader.h>

namespace wick::trainer {

/// What became of a step, on all ranks together.
struct StepResult {
  int64_t position;  ///< In the epoch, after the step.
  Totals totals;
  bool stop;  ///< Whether some rank asked to stop.
};

/// Makes a run's updates. On a GPU, full steps soon become replays of one graph, and a step's result arrives
/// while the next one runs.
class Stepper {
 public:
  /// `has_callback` says whether users' code runs after each step, on any rank.
  Stepper(const Run& run, TrainState& state, data::Loader& loader, bool has_callback,
          std::function<void(const std::string&)> on_eager);

  /// Starts the run's next update, which follows `steps` others, on the loader's next batches.
  /// A step with an `after_batch` runs eagerly.
  void start(int64_t steps, const std::function<void()>& after_batch = {});

  /// Call this on all ranks after users' code has run, which may have changed what a step does.
  void check_next_step() { replayer_.check_next(); }

  bool idle() const { return positions_.empty(); }
  /// Whether a result must be taken before the next start().
  bool full() const { return std::ssize(positions_) == status_.capacity(); }

  /// Waits for the oldest step that was started.
  StepResult take_result();

  const DeviceMetrics& metrics() const { return metrics_; }

 private:
  /// A step's shape. It comes from global counts, so that all ranks choose the graph together.
  struct Plan {
    int64_t dropped, batches, samples;
    bool operator==(const Plan&) const = default;
  };

  Plan plan(bool first, int64_t samples_left) const;
  void compute(const Plan& plan, const std::function<void()>& after_batch);
  void publish();
  using Optimizations = std::vector<TrainState::Optimization*>;

  void learn_from(const data::Batch& batch, bool ends_step);
  /// Adds a batch's gradients for these optimizers, and updates them if the batch ends the step.
  void minimize(const Tensor& loss, const Optimizations& chosen, const data::Batch& batch, bool ends_step);
  /// Takes the loss scale that the coming gradients will have.
  void take_scale();
  /// A batch's weight times the loss scale. It is kept on the device, so that backward starts without a
  /// launch.
  Tensor loss_gradient(double weight);

  const Run& run_;
  TrainState& state_;
  data::Loader& loader_;
  DeviceMetrics metrics_;
  StatusChannel status_;
  RegistrationCheck registration_;
  std::deque<int64_t> positions_;  ///< In the epoch, of the steps that the GPU hasn't finished yet.
  std::map<double, Tensor> weights_;
  std::optional<Tensor> compared_sums_;  ///< The metrics' sums when the ranks last compared their names.

  // Of the step that is being computed.
  Tensor scale_;
  std::set<const TrainState::Optimization*> accumulating_, updated_;

  Rehearsal rehearsal_;
  Replayer replayer_;
};

}  // namespace wick::trainer
