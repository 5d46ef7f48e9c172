#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <wick/apps/trainer/fit_result.h>
#include <wick/apps/trainer/recipe.h>
#include <wick/apps/trainer/score.h>
#include <wick/apps/trainer/settings.h>
#include <wick/apps/trainer/task_for.h>

namespace wick::trainer {

/// What fit() tells its callback, after each update and after each epoch's evaluation.
struct Progress {
  int64_t epoch = 0, step = 0;  ///< Both count from 1.
  Score train;                  ///< Of the update, or of the whole epoch.
  std::optional<Score> test;    ///< Only after an epoch.
  /// The model as it is now. After an update on a GPU, that is a step further on.
  const nn::Module* model = nullptr;
};

enum class Next : uint8_t { go_on, stop };

/// Trains a recipe inside a host program. It reads no command line, prints nothing, sets no signal handler,
/// and reports every failure by throwing. It writes a run's files only if the settings name a folder as
/// `out`, and they must have one batch size and one rate. It seeds the thread's generator, and leaves the
/// thread's other settings as they were.
///
/// A stop ends the run as its last step would, with a checkpoint and an evaluation. After an epoch it takes
/// effect at once. After an update, a GPU or several ranks go on for a step or two.
///
/// With `ranks`, all of them call this, and each calls its own callback. If any stops, all do. A callback
/// that throws leaves the other ranks waiting until their deadline, so it should return Next::stop instead.
FitResult fit(const Recipe& recipe, const Settings& settings = {},
              const std::function<Next(const Progress&)>& callback = {},
              std::shared_ptr<dist::Communicator> ranks = nullptr);

}  // namespace wick::trainer
