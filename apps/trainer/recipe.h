#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <wick/apps/trainer/flags.h>
#include <wick/apps/trainer/task.h>
#include <wick/data/dataset.h>
#include <wick/data/images/image.h>
#include <wick/data/sampler.h>
#include <wick/data/transform.h>
#include <wick/layers/module.h>
#include <wick/optim/scheduler.h>

namespace wick::trainer {

/// What rank 0 prints. Each is a pattern in std::format's syntax, but with named fields, such as
/// "Epoch {epoch}: loss {train_loss:.4f}". An empty one prints nothing. The numbers span all ranks.
///
///     settings, batch_size, lr        All flags' values; the run's batch size per rank; its initial rate
///     epoch, epoch_index, epochs      The epoch, from 1 and from 0; their number
///     batch, batches                  The index of the epoch's latest batch; their number
///     seen, samples, percent          The epoch's samples so far and in all; their ratio
///     step, loss, accuracy            The latest update's number, its loss, and its accuracy of at most 1
///     train_loss, test_loss           The latest epoch's
///     correct, total, test_percent    Its test samples that were right, and all; their ratio
///     metrics                         The task's own in the latest update, as "name=value name=value"
///     train_metrics, test_metrics     The same for the latest epoch
///     held_out                        "test", or "validation" if that set scores the epochs
///     seconds                         Since the run began
///     speed                           Since the last step's line, such as "950 images/s"
struct Lines {
  std::string start;  ///< Before a run.
  std::string step;   ///< Every --log-interval updates. Without it, a plain progress line stands in.
  std::string epoch;  ///< After each epoch's evaluation. For a recipe with a task, it has a default.
  std::string end;    ///< After a run.
};

/// What is trained, and how.
struct Recipe {
  std::string name;  ///< The model's, for the metadata of its weights.
  double width = 0;  ///< The model's too, if it has one.
  /// Makes the model. For a data set without classes, it is given 0.
  std::function<AnyModule(int classes)> model;

  std::string head;          ///< The key of the model's last layer, for the next two.
  bool new_head = false;     ///< Takes only the other layers from --weights.
  bool freeze_body = false;  ///< Leaves the other layers as they are, BatchNorm's statistics too.

  /// The optimizer's options. The learning rate comes from the settings, and overrides the one given here.
  std::variant<optim::SGDOptions, optim::AdamOptions, optim::AdamWOptions, optim::AdadeltaOptions> optimizer;
  /// Optional. It steps after each epoch.
  std::function<optim::Scheduler(optim::Optimizer&)> scheduler;
  /// Instead, one that steps with each update. It is told how many an epoch has.
  std::function<optim::Scheduler(optim::Optimizer&, int64_t epoch_steps)> step_scheduler;
  double max_grad_norm = 0;  ///< 0 doesn't clip.
  bool sync_batch_norm = false;

  /// The app's own data, in place of a published set or an image folder. Every rank calls it once for each
  /// split, and returns the whole of that, so it may begin with load_or_download(). The splits have samples
  /// of one shape, unless they are lazy, and the same classes. --limit-train and --limit-test still apply,
  /// and --dataset is refused.
  std::function<data::Dataset(data::Split)> dataset;
  /// Brings all images to one size. An image folder needs it.
  std::optional<data::Framing> framing;
  /// Test images are only normalized. The seed comes from the settings.
  data::Transform transform;
  bool shuffle = true;
  bool reshuffle = true;        ///< False keeps one order for all epochs.
  int64_t test_batch_size = 0;  ///< 0 takes the training batch's.

  int64_t accumulate = 1;  ///< Batches per update.
  /// Instead of accumulating, learns only from batches 0, `accumulate`, 2 × `accumulate`, ... and the last.
  bool drop_between_updates = false;
  bool dry_run = false;  ///< Ends each epoch after one update.

  Lines lines;
  std::string log_file;      ///< If named, this file in the run's folder gets the printed lines too.
  std::string weights_file;  ///< If named, such as "model.pt", this file there gets the weights too.
  Tags tags;                 ///< For run.json. Their values may use the fields that Lines do.

  // New members go last, so that no released initializer changes its meaning.
  AnyTask task;  ///< What the model learns. Without one, it learns Classification.
  /// Makes the optimizer, in place of `optimizer`: for a rule of your own, or for groups.
  std::function<optim::Optimizer(const std::vector<Tensor>& parameters, double lr)> make_optimizer;
  ClassificationOptions classification;  ///< For a recipe without a task.
  /// If it isn't 0, the run keeps an exponential average of its models' weights and statistics, with this
  /// decay for each update. The average is what is evaluated and saved.
  double average_decay = 0;
  /// Saves the weights of the best epoch instead of the latest. `goal` says which that is.
  bool keep_best = false;
  int64_t patience = 0;  ///< If it isn't 0, the run ends this many epochs after its best one.
  /// On a GPU, first makes a few steps and an evaluation that it throws away, so that no run's time includes
  /// loading kernels and choosing plans.
  bool warm_up = false;
  double norm_eps = 0;  ///< For the metadata of the weights, if the model's isn't its architecture's own.
  /// Such as those of the weights that it starts from. A set that has no others takes these.
  std::vector<std::string> known_classes;
  std::map<std::string, std::string> metadata;  ///< More entries for that of the weights.
  Goal goal;  ///< For `keep_best` and `patience`, such as `highest("miou")`.
  /// Without one, the test split isn't read, and epochs are reported by their training scores alone.
  bool has_test_set = true;
  /// For this many first epochs only the `head` learns, while the other BatchNorms' statistics adapt.
  int64_t frozen_epochs = 0;
  /// Gives weights or lengths for the samples of the training set, by which its epochs are drawn.
  std::function<data::Selection(const data::Dataset& train_set)> selection;
  /// Further files for the run's folder, by name, which are written with its weights. One without contents is
  /// removed instead.
  std::map<std::string, std::string> files;
  /// Words the lines' `speed`, given all ranks' samples a second.
  std::function<std::string(double samples)> describe_speed;

  /// A run's copy of the task.
  std::shared_ptr<Task> make_task() const {
    return task ? task.make() : std::make_shared<Classification>(classification);
  }
};

}  // namespace wick::trainer
