#pragma once

#include <functional>
#include <string>

#include <wick/apps/trainer/job.h>
#include <wick/apps/trainer/loop/progress.h>
#include <wick/apps/trainer/recipe.h>
#include <wick/apps/trainer/settings.h>

namespace wick::trainer {

/// All that one model's training depends on. A job that sweeps makes several runs.
struct Run {
  const Job& job;
  const Settings& settings;
  const Recipe& recipe;
  const data::Dataset &train_set, &test_set;
  std::string data_name;  ///< What messages call the data.
  int64_t batch_size;     ///< Per rank.
  double lr;
  /// Whether this rank wants to stop. If any does, all stop after the same step.
  std::function<bool()> stop_requested;
  /// Whether a stop ends the run as its last step would. Otherwise it pauses the run at a checkpoint.
  bool stop_ends_run = false;
  bool drop_last = settings.drop_last;
  /// If there is one, it is scored after each epoch, and the test set only at the end.
  const data::Dataset* validation_set = nullptr;
  data::Selection selection = {};

  /// The order of the training set.
  data::Sampling sampling() const {
    return {.batch_size = batch_size,
            .shuffle = recipe.shuffle,
            .seed = settings.as_written ? 0 : static_cast<uint64_t>(settings.seed),
            .rank = job.ranks->rank(),
            .ranks = job.ranks->size(),
            .reshuffle = recipe.reshuffle,
            .pad = settings.as_written,
            .drop_last = drop_last,
            .selection = selection};
  }

  int64_t global_batch() const { return batch_size * job.ranks->size(); }
  data::Sampler sampler() const { return {train_set.size(), sampling()}; }
  /// The updates in an epoch.
  int64_t epoch_steps() const { return (sampler().batches() + recipe.accumulate - 1) / recipe.accumulate; }

  /// Whether the run's result is that of its best epoch so far.
  bool keeps_best(const RunProgress& progress) const { return recipe.keep_best && progress.best.step > 0; }
  bool ran_out_of_patience(const RunProgress& progress) const {
    return recipe.patience > 0 && progress.best.step > 0 &&
           progress.epoch - progress.best.epoch >= recipe.patience;
  }
};

}  // namespace wick::trainer
