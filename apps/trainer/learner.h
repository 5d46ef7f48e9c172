#pragma once

#include <memory>
#include <optional>

#include <wick/apps/trainer/run.h>
#include <wick/dist/data_parallel.h>
#include <wick/optim/grad_scaler.h>

namespace wick::trainer {

/// A run's model, and all that updates it. Making one is a collective.
struct Learner {
  explicit Learner(const Run& run);

  /// Puts the model in training mode, but for a frozen body's BatchNorms.
  void train() const;

  /// Everything's tensors, as model.KEY, optimizer.KEY, scheduler.KEY and scaler.KEY.
  NamedTensors state_dict() const;
  void load_state_dict(const NamedTensors& state);

  /// The key of a weight or buffer that isn't finite, if there is one.
  std::optional<std::string> diverged() const;

  const Recipe& recipe;
  std::shared_ptr<nn::Module> model;
  dist::DistributedDataParallel replicas;
  optim::Optimizer optimizer;
  std::optional<optim::Scheduler> scheduler;
  optim::GradScaler scaler;
};

}  // namespace wick::trainer
