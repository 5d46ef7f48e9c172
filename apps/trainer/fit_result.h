#pragma once

#include <cstdint>
#include <memory>

#include <wick/apps/trainer/score.h>
#include <wick/apps/trainer/task.h>

namespace wick::trainer {

/// What a run leaves behind.
struct FitResult {
  /// On the run's device and in evaluation mode, with the weights that `test` scores: the latest, their
  /// average, or the best epoch's.
  std::shared_ptr<nn::Module> model;
  std::shared_ptr<Task> task;     ///< The run's copy of the recipe's.
  int64_t epochs = 0, steps = 0;  ///< Those that were begun.
  Score test;
  bool stopped = false;  ///< Whether the callback ended the run.
};

}  // namespace wick::trainer
