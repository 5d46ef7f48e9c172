#pragma once

#include <functional>
#include <memory>

#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/fit_result.h>
#include <wick/apps/trainer/loop/observer.h>
#include <wick/apps/trainer/recipe.h>
#include <wick/apps/trainer/support/invocation.h>

namespace wick::trainer {

/// Throws for a mistake that would otherwise show only after an epoch, or never.
void check_recipe(const Recipe& recipe, const Settings& settings);

/// How the program that trains steers its runs.
struct Control {
  std::function<bool()> stop_requested;
  Observer* observer = nullptr;  ///< Besides the folder and the terminal.
  std::function<void(const FitResult&)> after_run = {};
};

/// Reads the data, checks that all ranks agree on it and on their settings, and trains a run for each batch
/// size, rate and seed, until one is stopped. Returns the last run's result.
FitResult sweep(Invocation job, Recipe recipe, const Control& control);
/// The same for data that read_job_data() has read.
FitResult sweep(const Invocation& job, const Recipe& recipe, const RunData& sets, const Control& control);

}  // namespace wick::trainer
