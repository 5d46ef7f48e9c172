#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <wick/apps/trainer/job.h>
#include <wick/apps/trainer/metrics.h>
#include <wick/apps/trainer/views.h>
#include <wick/data/loader.h>
#include <wick/layers/module.h>
#include <wick/optim/scheduler.h>

namespace wick::trainer {

/// Holds any module, so that a function which returns one by value can be a Recipe's model.
struct AnyModule {
  template <std::derived_from<nn::Module> Model>
  AnyModule(Model model)  // NOLINT(google-explicit-constructor)
      : module(std::make_shared<Model>(std::move(model))) {}

  std::shared_ptr<nn::Module> module;
};

/// What a task may add to a run. All of it is moved to the device, starts the same on all ranks, and is
/// checkpointed. Names are like those of metrics, but have no `.` or `/`.
class Setup {
 public:
  virtual ~Setup() = default;

  virtual const Job& job() const = 0;
  /// The recipe's model.
  virtual nn::Module& model() = 0;
  virtual const data::Dataset& train_set() const = 0;
  /// The run's initial learning rate.
  virtual double lr() const = 0;
  virtual int64_t epochs() const = 0;
  /// The number of updates in an epoch, and of all ranks' samples in a batch.
  virtual int64_t epoch_steps() const = 0;
  virtual int64_t global_batch() const = 0;

  /// A further model. It is in training mode and in evaluation mode when the recipe's is.
  virtual std::shared_ptr<nn::Module> add_model(const std::string& name, AnyModule model) = 0;
  /// Returns the run's copy of a tensor, which the task changes in place or gives to an optimizer. One that
  /// needs no gradient is like a model's buffer: each evaluation gives all ranks the values of rank 0.
  virtual Tensor add_tensor(const std::string& name, const Tensor& tensor) = 0;
  /// A further optimizer. The recipe's own, which is called "main", gets those of its model's parameters that
  /// no other has taken.
  virtual optim::Optimizer& add_optimizer(const std::string& name, optim::Optimizer optimizer) = 0;

  enum class Every : uint8_t { epoch, step };
  /// A schedule for an optimizer that add_optimizer() has returned.
  virtual void add_scheduler(const std::string& name, optim::Scheduler scheduler, Every every) = 0;
};

/// What a model learns from a batch. The trainer adds the loop, the ranks, graphs, checkpoints and reports.
///
///     struct Regression : trainer::Task {
///       Tensor loss(nn::Module& model, const data::Batch& batch, trainer::Metrics& metrics) override {
///         const Tensor error = model(batch["x"]) - batch["y"];
///         metrics.add("mae", error.abs());
///         return (error * error).mean();
///       }
///     };
///
/// On a GPU, loss() is captured and replayed for as long as it would do the same. If fit() has a callback,
/// the trainer also calls it on tensors without values, to check that. A loss() that reads a result, changes
/// a member or calls randn() runs eagerly, which is slower, so whatever changes between steps is better kept
/// in add_tensor().
///
/// The trainer checks each epoch's first step against the captured one. It can't see a count that host code
/// keeps outside the task, such as in a module, and that only decides a later branch. A replay doesn't
/// advance that count, so keep it in the task or in a tensor.
///
/// A trainable layer that the first loss depends on, but that is no part of the run, is an error. It passes
/// if it is frozen or in evaluation mode, or if the task holds it and it has loaded weights or sees only
/// data, as a teacher does.
///
/// A loss with ignored labels or class weights is divided by the whole step's count, and a test loss by the
/// whole set's. That holds for a metric that is such a loss too, if it is added without detach() and before
/// minimize().
class Task {
 public:
  virtual ~Task() = default;

  /// Called once, before a run's first step and before its checkpoint is loaded.
  virtual void prepare(Setup& /*setup*/) {}

  /// Called on every rank before an epoch's steps, and again when a run resumes inside it. Epochs count from
  /// 0. This is the place to freeze or thaw parameters; decide that from the epoch's number alone.
  virtual void begin_epoch(nn::Module& /*model*/, int64_t /*epoch*/) {}

  /// The mean loss of a training batch, which may be empty. It trains all optimizers that minimize() hasn't
  /// been called for in this batch.
  virtual Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) = 0;

  /// The same for a test batch, in evaluation mode, in float32 and without gradients.
  virtual Tensor evaluate(nn::Module& model, const data::Batch& batch, Metrics& metrics) {
    return loss(model, batch, metrics);
  }

  /// Called on every rank after each evaluation, in the same modes: the place to draw samples, for one.
  virtual void end_epoch(nn::Module& /*model*/) {}

 protected:
  Task() = default;
  Task(const Task&) = default;
  Task& operator=(const Task&) = default;

  /// From loss(): gives one optimizer a mean loss of its own, and updates it now unless the step has further
  /// batches. No other parameter gets a gradient from it. During evaluation this does nothing.
  void minimize(const Tensor& own_loss, const std::string& optimizer) const {
    if (minimize_) minimize_(own_loss, optimizer);
  }

 private:
  friend class TaskConnection;
  std::function<void(const Tensor&, const std::string&)> minimize_;
};

struct ClassificationOptions {
  /// One for each class, which multiplies its samples' training loss. They are scaled so that the training
  /// set's mean weight is 1. PyTorch divides by each batch's weights instead.
  std::vector<double> class_weights;
  bool balance_classes = false;  ///< Instead, gives all classes the same total weight.
  TestTimeAugmentation views;    ///< For evaluation.
  double label_smoothing = 0;    ///< Only in training.
};

/// The cross-entropy of the model's logits, with the accuracy. It is the task of a recipe that names no
/// other.
class Classification : public Task {
 public:
  explicit Classification(ClassificationOptions settings = {}) : options(std::move(settings)) {}

  void prepare(Setup& setup) override;
  Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) override;
  Tensor evaluate(nn::Module& model, const data::Batch& batch, Metrics& metrics) override;

  ClassificationOptions options;

 private:
  Tensor class_weights_;
  /// Whether each label in a set of tensors is a class, so that none is ignored. In a set of images, each is.
  bool has_classes_ = false;
};

/// Holds any task, or none. Each run gets a copy of it.
struct AnyTask {
  AnyTask() = default;
  template <std::derived_from<Task> Own>
  AnyTask(Own task)  // NOLINT(google-explicit-constructor)
      : make([task = std::move(task)] { return std::make_shared<Own>(task); }), size(sizeof(Own)) {}

  explicit operator bool() const { return make != nullptr; }

  std::function<std::shared_ptr<Task>()> make;
  size_t size = 0;  ///< In bytes.
};

}  // namespace wick::trainer
