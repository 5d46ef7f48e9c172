#include <fmt/core.h>

#include <wick/apps/trainer/app.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/cli/sweep.h>
#include <wick/apps/trainer/support/signals.h>

namespace wick::trainer {

int App::run(int argc, const char* const* argv, const std::function<Recipe(const Job&)>& make_recipe) {
  const Program program{name, description, settings, with_common_flags(flags, settings), true};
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
