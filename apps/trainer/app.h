#pragma once

#include <functional>
#include <string>
#include <vector>

#include <wick/apps/trainer/flags.h>
#include <wick/apps/trainer/job.h>
#include <wick/apps/trainer/recipe.h>
#include <wick/apps/trainer/settings.h>

namespace wick::trainer {

/// A training program.
struct App {
  std::string name, description;
  Settings settings;        ///< The defaults, and once run() has read the flags, their values.
  std::vector<Flag> flags;  ///< Its own. One with a common flag's names takes its place.

  /// The whole of main(): reads the flags, joins the job, asks for the recipe and trains it. Returns the exit
  /// code, having reported any error. It sets signal handlers, and may replace the process or end the job.
  int run(int argc, const char* const* argv, const std::function<Recipe(const Job&)>& make_recipe);
};

}  // namespace wick::trainer
