#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <wick/apps/trainer/loop/model_calls.h>
#include <wick/apps/trainer/loop/run.h>
#include <wick/core/autograd.h>
#include <wick/dist/data_parallel.h>
#include <wick/optim/grad_scaler.h>
#include <wick/optim/weight_average.h>

namespace wick::trainer {

/// Restarts this rank's rand() and randn() for one step, or with 0 for an evaluation. Their stream then needs
/// no place in a checkpoint.
void seed_host_draws_for(const Run& run, int64_t step);

/// A run's models and task, and all that updates them.
struct TrainState final : Setup {
  /// The name of the recipe's own model, optimizer and scheduler.
  static constexpr const char* kMain = "main";

  struct Model {
    std::string name;
    std::shared_ptr<nn::Module> module;
  };

  struct Optimization {
    std::string name;
    optim::Optimizer optimizer;
    /// Each optimizer's gradients are averaged by themselves, since each may have a loss of its own.
    std::unique_ptr<dist::DistributedDataParallel> replicas;
    NamedTensors gathered;  ///< A sharded optimizer's whole state, on rank 0, during with_whole_state().

    NamedTensors state_dict() const { return optimizer.is_sharded() ? gathered : optimizer.state_dict(); }
    void load_state_dict(const NamedTensors& state) { optimizer.load_state_dict(state); }
  };

  struct Schedule {
    std::string name;
    optim::Scheduler scheduler;
    Every every;
  };

  /// A collective. `load_weights` may fill the recipe's new model on rank 0, from where all ranks get it.
  TrainState(const Run& given_run, const std::function<void(nn::Module&)>& load_weights);

  const Job& job() const override { return run.job; }
  nn::Module& model() override { return *models.front().module; }
  const data::Dataset& train_set() const override { return run.train_set; }
  double lr() const override { return run.lr; }
  int64_t epochs() const override { return run.settings.epochs; }
  int64_t epoch_steps() const override { return run.epoch_steps(); }
  int64_t global_batch() const override { return run.global_batch(); }
  std::shared_ptr<nn::Module> add_model(const std::string& name, AnyModule added) override;
  Tensor add_tensor(const std::string& name, const Tensor& tensor) override;
  optim::Optimizer& add_optimizer(const std::string& name, optim::Optimizer optimizer) override;
  void add_scheduler(const std::string& name, optim::Scheduler scheduler, Every every) override;

  /// Whether the task has added a model, a tensor or an optimizer.
  bool has_added_parts() const;

  /// Freezes or thaws the body for the recipe's `frozen_epochs`, and tells the task.
  void begin_epoch(int64_t epoch);
  /// Sets the models' mode. A frozen body's BatchNorms stay in evaluation mode.
  void train(bool on = true) const;
  void step_schedulers(Every every);

  /// What the run has to show of one model: the best weights that it keeps, or else their average, or else
  /// the model's own.
  NamedTensors result_weights(const std::string& model_name) const;
  /// Copies those into the models, once training is over.
  void take_result_weights() const;
  /// Keeps the weights that were just evaluated, if the recipe asks for that.
  void keep_as_best() const;

  /// A collective. While `work` runs, rank 0 has all of the sharded optimizers' state.
  void with_whole_state(const std::function<void()>& work);
  /// All tensors, under the keys that docs/reference/formats.md gives. It needs with_whole_state().
  NamedTensors state_dict() const;
  void load_state_dict(const NamedTensors& state);
  /// A collective that gives the other ranks the state that rank 0 has, and passes here.
  void broadcast(const NamedTensors& state);

  /// The key of a weight or buffer that isn't finite, if there is one.
  std::optional<std::string> diverged() const;

  const Run& run;
  std::shared_ptr<Task> task;
  // In each list, the recipe's own comes first.
  std::vector<Model> models;
  std::deque<Optimization> optimizations;
  std::deque<Schedule> schedules;
  NamedTensors tensors;
  optim::GradScaler scaler;
  std::optional<optim::WeightAverage> average;
  ModelCalls calls;  ///< Those of the recipe's model.

 private:
  /// All models' state dicts, or their averages, under a checkpoint's keys.
  NamedTensors evaluated_weights() const;
  void add_main_optimizer();
  void replicate();

  std::vector<Tensor> thawing_;  ///< The parameters that wait for the end of the recipe's `frozen_epochs`.
  NamedTensors best_;            ///< A copy of evaluated_weights(), if the recipe keeps the best.
};

/// Turns anomaly detection on for one batch, if the settings ask for it. Otherwise it returns null.
std::unique_ptr<autograd::DetectAnomaly> detect_anomalies(const Run& run, const data::Batch& batch,
                                                          bool infinities);

}  // namespace wick::trainer
