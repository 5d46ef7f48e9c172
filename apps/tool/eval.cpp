#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/evaluation.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/console/log_fields.h>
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
      const std::string labels = settings.labels;
      use_data_of(run, settings);
      if (!labels.empty()) settings.labels = labels;
    }
    if (!data.empty()) settings.data = data;
    if (limit != trainer::kUnlimited) settings.limit_test = limit;
  }
};

double mean_loss(const EvalResult& result) {
  double sum = 0;
  for (const Prediction& prediction : result.predictions) sum += prediction.loss;
  return sum / static_cast<double>(result.predictions.size());
}

void print_text(const EvalResult& result, const std::string& data_name) {
  const int64_t total = std::ssize(result.predictions);
  const auto print_row = [](int64_t right, int64_t among, const std::string& name) {
    fmt::print("{:7.2f}% {:>13}  {}\n", trainer::percent(right, among), fmt::format("{}/{}", right, among),
               trainer::printable(name));
  };
  fmt::print("The test set of {}, with a loss of {:.4f}\n", trainer::printable(data_name), mean_loss(result));
  for (const std::string& note : result.notes) fmt::print("{}\n", note);
  print_row(result.right(), total, "right");
  if (result.classes.size() > 5) print_row(result.right(5), total, "among the first five guesses");
  fmt::print("By class\n");
  const std::vector<EvalResult::Tally> tallies = result.by_class();
  for (size_t label = 0; label < tallies.size(); ++label) {
    if (tallies[label].total > 0)
      print_row(tallies[label].right, tallies[label].total, result.classes[label]);
  }
}

void print_json(const EvalResult& result) {
  using trainer::Json;
  Json classes = Json::array();
  for (const auto& [right, total] : result.by_class())
    classes.push_back({{"class", result.classes[classes.size()]}, {"correct", right}, {"total", total}});
  fmt::print("{}\n", trainer::to_text({{"loss", mean_loss(result)},
                                       {"correct", result.right()},
                                       {"top5_correct", result.right(5)},
                                       {"total", result.predictions.size()},
                                       {"left_out", result.left_out},
                                       {"notes", result.notes},
                                       {"classes", classes}}));
}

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
           common_flags(settings, {"--layout", "--labels", "--name-column", "--label-column", "--skip-bad",
                                   "--download", "--mirror", "--nproc", "--timeout"})})};

  return program.run(argc, argv, [&](trainer::Invocation& job) {
    Classifier classifier(chosen, job);
    test.apply(chosen.path, job.settings);
    const EvalResult result = evaluate(job, classifier, chosen.batch_size, test.choose_runs_own());
    if (!job.leads()) return;
    if (chosen.json) return print_json(result);
    print_text(result, data_name(job.settings));
  });
}

}  // namespace wick::tool
