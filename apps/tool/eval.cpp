#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>

namespace wick::tool {
namespace {

/// The flags that choose another test set than the run's, or say where that is now.
struct TestSetFlags {
  std::string data, dataset, images;
  int64_t limit = trainer::kUnlimited;

  bool choose_runs_own() const { return images.empty() && dataset.empty(); }

  void apply(const std::string& run, trainer::Settings& settings) const {
    trainer::require(images.empty() || (data.empty() && dataset.empty()),
                     "give --images without --data or --dataset");
    if (!images.empty()) {
      settings.data = images;
      settings.test_share = 1;
    } else if (!dataset.empty()) {
      settings.dataset = dataset;
    } else {
      trainer::require(trainer::exists(run + trainer::kRecordFile),
                       run + " isn't a run's folder, so name the test set with --images or --dataset");
      const std::string labels = settings.labels, ignore_value = settings.ignore_value;
      use_data_of(run, settings);
      if (!labels.empty()) settings.labels = labels;
      if (!ignore_value.empty()) settings.ignore_value = ignore_value;
    }
    if (!data.empty()) settings.data = data;
    if (limit != trainer::kUnlimited) settings.limit_test = limit;
  }
};

}  // namespace

int eval(int argc, const char* const* argv) {
  trainer::Settings settings;
  ClassifierFlags chosen;
  TestSetFlags test;
  const trainer::Program program{
      "wick eval", "Scores a model, by default on its run's test set.", settings,
      trainer::join_flags(
          {chosen.flags(settings),
           {{"--images", &test.images, "An image folder: its test/ or val/, or else all of it"},
            {"--dataset", &test.dataset, "A published set", {.choices = data::dataset_names()}},
            {"--data", &test.data, "Where that is, or where the run's data is now"},
            {"--limit-test", &test.limit, "Uses only the first samples", {.min = 1}}},
           common_flags(settings,
                        {"--layout", "--labels", "--name-column", "--label-column", "--ignore-value",
                         "--skip-bad", "--download", "--mirror", "--nproc", "--timeout"})})};

  return program.run(argc, argv, [&](trainer::Invocation& job) {
    Classifier classifier(chosen, job);
    test.apply(chosen.path, job.settings);
    const Findings findings =
        task_named(classifier.card().task).score(job, classifier, chosen.batch_size, test.choose_runs_own());
    if (!job.leads()) return;
    if (chosen.json) return fmt::print("{}\n", trainer::to_text(findings.json));
    for (const std::string& line : findings.lines) fmt::print("{}\n", trainer::printable(line));
  });
}

}  // namespace wick::tool
