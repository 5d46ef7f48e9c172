#include <fmt/core.h>

#include <algorithm>

#include <wick/apps/trainer/app.h>
#include <wick/apps/trainer/common_flags.h>
#include <wick/apps/trainer/figures.h>
#include <wick/apps/trainer/program.h>
#include <wick/apps/trainer/sweep.h>

namespace wick::trainer {
namespace {

/// Finds now what would otherwise show only after an epoch, or never.
void check_recipe(const Recipe& recipe, const Settings& settings) {
  require(recipe.model != nullptr, "the recipe has no model");
  require(!recipe.head.empty() || !(recipe.new_head || recipe.freeze_body),
          "the recipe doesn't name its head");
  require(recipe.accumulate >= 1, "the recipe's accumulate must be at least 1");
  require(!recipe.scheduler || !recipe.step_scheduler,
          "the recipe has both a scheduler and a step_scheduler");
  require(!recipe.dataset || settings.dataset.empty(),
          "--dataset can't be used, since this program has a data set of its own");
  require(recipe.dataset || recipe.framing || !settings.dataset.empty(),
          "name a --dataset, since the recipe has neither its own nor a framing for an image folder");
  const Lines& lines = recipe.lines;
  for (const std::string& pattern : {lines.start, lines.step, lines.epoch, lines.end}) fill(pattern, {});
}

}  // namespace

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
    sweep(job, recipe);
  });
}

}  // namespace wick::trainer
