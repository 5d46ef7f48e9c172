#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <wick/apps/trainer/flags.h>
#include <wick/optim/scheduler.h>

namespace wick::tool {

/// Stands for a number that wasn't given.
inline constexpr double kUnset = -1;
inline constexpr double kAdamRate = 0.001;

/// The flags of `wick train`'s optimizer, which make it when they are called.
struct OptimizerFlags {
  std::vector<trainer::Flag> flags();
  /// Fills in the defaults. Throws a UsageError if the flags contradict each other.
  void complete();
  double usual_rate() const { return name == "sgd" ? 0.01 : name == "adadelta" ? 1 : kAdamRate; }
  optim::Optimizer operator()(const std::vector<Tensor>& all, double lr) const;

  std::string name = "adamw";
  double momentum = kUnset, weight_decay = kUnset, head_factor = 1;
  bool nesterov = false;
  int64_t head_parameters = 0;  ///< How many of the model's last ones the `head_factor` applies to.

 private:
  optim::RuleGroup group(std::vector<Tensor> parameters, double lr) const;
};

/// The same for its schedule.
struct ScheduleFlags {
  std::vector<trainer::Flag> flags();
  /// Fills in the defaults, so that a resume notices when the schedule would change.
  void complete(int64_t run_epochs);
  optim::Scheduler operator()(optim::Optimizer& optimizer, int64_t epoch_steps) const;

  std::string name = "cosine";
  int64_t epochs = 0, step_epochs = 0;
  double gamma = kUnset, warmup_epochs = 0;
};

}  // namespace wick::tool
