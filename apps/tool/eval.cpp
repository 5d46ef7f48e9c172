#include <fmt/ranges.h>

#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/examination.h>
#include <wick/apps/trainer/common_flags.h>
#include <wick/apps/trainer/figures.h>
#include <wick/apps/trainer/json.h>
#include <wick/apps/trainer/paths.h>
#include <wick/apps/trainer/program.h>
#include <wick/apps/trainer/run_files.h>
#include <wick/apps/trainer/source.h>
#include <wick/apps/trainer/terminal.h>

namespace wick::tool {
namespace {

/// The flags that choose another test set than the run's, or say where that is now.
struct TestSetFlags {
  std::string data, dataset, images;
  int64_t limit = trainer::kUnlimited;

  void apply(const std::string& run, trainer::Settings& settings) const {
    trainer::require(images.empty() || (data.empty() && dataset.empty()),
                     "give --images without --data or --dataset");
    if (!images.empty()) {
      settings.data = images;
      settings.test_share = 1;
    } else if (!dataset.empty()) {
      settings.dataset = dataset;
    } else {
      const std::string record = run + trainer::kRecordFile;
      trainer::require(trainer::exists(record),
                       run + " isn't a run's folder, so name the test set with --images or --dataset");
      use_test_set_of(trainer::read_run_record(record), settings);
    }
    if (!data.empty()) settings.data = data;
    if (limit != trainer::kUnlimited) settings.limit_test = limit;
  }
};

double mean_loss(const Examination& result) {
  double sum = 0;
  for (const Verdict& verdict : result.verdicts) sum += verdict.loss;
  return sum / static_cast<double>(result.verdicts.size());
}

void print_text(const Examination& result, const std::string& data_name) {
  const int64_t total = std::ssize(result.verdicts);
  const auto print_row = [](int64_t right, int64_t among, const std::string& name) {
    fmt::print("{:7.2f}% {:>13}  {}\n", trainer::percent(right, among), fmt::format("{}/{}", right, among),
               trainer::printable(name));
  };
  fmt::print("The test set of {}, with a loss of {:.4f}\n", trainer::printable(data_name), mean_loss(result));
  print_row(result.right(), total, "right");
  if (result.classes.size() > 5) print_row(result.right(5), total, "among the first five guesses");
  fmt::print("By class\n");
  const std::vector<Examination::Tally> tallies = result.by_class();
  for (size_t label = 0; label < tallies.size(); ++label) {
    if (tallies[label].total > 0)
      print_row(tallies[label].right, tallies[label].total, result.classes[label]);
  }
}

void print_json(const Examination& result) {
  std::vector<std::string> classes;
  for (const auto& [right, total] : result.by_class()) {
    classes.push_back(fmt::format(R"({{"class":{},"correct":{},"total":{}}})",
                                  trainer::json_text(result.classes[classes.size()]), right, total));
  }
  fmt::print(R"({{"loss":{},"correct":{},"top5_correct":{},"total":{},"classes":[{}]}})"
             "\n",
             trainer::json_number(mean_loss(result)), result.right(), result.right(5), result.verdicts.size(),
             fmt::join(classes, ","));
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
           common_flags(settings, {"--skip-bad", "--download", "--mirror", "--nproc", "--timeout"})})};

  return program.run(argc, argv, [&](trainer::Invocation& job) {
    Classifier classifier(chosen, job.device);
    test.apply(chosen.path, job.settings);
    const Examination result = examine(job, classifier, chosen.batch_size);
    if (!job.leads()) return;
    if (chosen.json) return print_json(result);
    print_text(result, data_name(job.settings));
  });
}

}  // namespace wick::tool
