#include <fmt/core.h>

#include <algorithm>

#include <wick/apps/trainer/app.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/cli/sweep.h>
#include <wick/apps/trainer/support/signals.h>

namespace wick::trainer {

int App::run(int argc, const char* const* argv, const std::function<Recipe(const Job&)>& make_recipe) {
  Program program{name, description, settings, flags, true};
  for (Flag& flag : common_flags(settings)) {
    if (std::ranges::count(flags, first_name(flag), first_name) == 0)
      program.flags.push_back(std::move(flag));
  }

  return program.run(argc, argv, [&](Invocation& job) {
    Recipe recipe;
    check_usage(job, [&] {
      recipe = make_recipe(job);
      check_recipe(recipe, settings);
    });
    job.settings = settings;
    job.flags = values_of(program.flags);
    for (const std::string& note : job.notes) {
      if (job.leads()) fmt::print("{}\n", note);
    }
    sweep(job, recipe, {.stop_requested = stop_requested, .after_run = after_run});
  });
}

}  // namespace wick::trainer
