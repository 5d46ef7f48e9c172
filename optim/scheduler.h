#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <wick/optim/optimizer.h>

namespace wick::optim {

/// Sets an optimizer's learning rates from the number of step() calls so far, be they epochs or updates. The
/// subclasses only construct, so a Scheduler can hold any of them by value. The optimizer must outlive it and
/// stay where it is.
class Scheduler {
 public:
  struct Point {
    double lr;
    std::optional<double> momentum = {};
  };
  /// A group's values after some steps, given the rate that it had when the scheduler was made.
  using Schedule = std::function<Point(int64_t steps, double base_lr)>;

  /// Applies the schedule's point 0 at once. Like PyTorch's LambdaLR, it overwrites any rate that is set
  /// between its steps, as OneCycleLR does. The other subclasses go on from that rate, so they can be
  /// combined.
  Scheduler(Optimizer& optimizer, Schedule schedule, std::string description = "Scheduler");

  /// Moves on by one. Call it between captured steps, not inside one.
  void step();
  int64_t steps() const { return steps_; }

  NamedTensors state_dict() const;
  /// Also sets the optimizer's rates. The options stay the constructor's, so a resumed schedule may be
  /// longer.
  void load_state_dict(const NamedTensors& saved);

  /// Such as "StepLR(step_size=1, gamma=0.7)".
  const std::string& describe() const { return description_; }

 protected:
  /// A group's rate after one or more steps, given the one that it had a step earlier.
  using Recurrence = std::function<double(int64_t steps, double lr, double base_lr)>;

  /// The recurrence takes over once something else has changed a rate.
  Scheduler(Optimizer& optimizer, Schedule schedule, Recurrence recurrence, std::string description);

 private:
  /// A group's rate if the recurrence has taken over, or else NaN.
  double changed_lr(int group) const;
  void move_to(int64_t steps, const std::vector<double>& changed_lrs);

  Optimizer* optimizer_;
  Schedule schedule_;
  Recurrence recurrence_;
  std::string description_;
  std::vector<double> base_lrs_;
  int64_t steps_ = 0;
};

/// A linear rise from `start_factor` times the rate to the whole of it. A schedule with a warm-up starts
/// when that ends, as in PyTorch's SequentialLR.
struct Warmup {
  int64_t steps = 0;
  double start_factor = 1.0 / 3;
};

struct LinearLROptions {
  int64_t steps = 5;  ///< PyTorch's `total_iters`.
  double start_factor = 1.0 / 3;
};

/// A warm-up, and then a constant rate.
class LinearLR : public Scheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});
};

struct StepLROptions {
  int64_t step_size = 1;
  double gamma = 0.1;
  Warmup warmup = {};
};

/// Multiplies the rate by `gamma` every `step_size` steps.
class StepLR : public Scheduler {
 public:
  StepLR(Optimizer& optimizer, const StepLROptions& options);
};

struct CosineAnnealingOptions {
  int64_t t_max = 0;
  double eta_min = 0;
  Warmup warmup = {};
};

/// Follows half a cosine down to `eta_min` in `t_max` steps.
class CosineAnnealingLR : public Scheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, const CosineAnnealingOptions& options);
};

struct OneCycleOptions {
  std::optional<double> max_lr =
      {};  ///< The peak of all groups. Without it, each group's own rate is its peak.
  int64_t total_steps = 0;
  double pct_start = 0.3;
  double div_factor = 25;
  double final_div_factor = 1e4;
  bool linear = false;  ///< Straight lines instead of half cosines.
  bool cycle_momentum = true;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
};

/// Rises to a peak and falls far below it, while the momentum
/// does the opposite. Stepping more than `total_steps` times is an error.
class OneCycleLR : public Scheduler {
 public:
  OneCycleLR(Optimizer& optimizer, const OneCycleOptions& options);
};

}  // namespace wick::optim
