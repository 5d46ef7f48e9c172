#include <filesystem>

#include <wick/apps/tool/test_set_flags.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/support/paths.h>

namespace wick::tool {

std::vector<trainer::Flag> TestSetFlags::flags(trainer::Settings& settings) {
  return trainer::join_flags(
      {{{"--images", &images, "An image folder: its test/ or val/, or else all of it"},
        {"--dataset", &dataset, "A published set", {.choices = data::dataset_names()}},
        {"--data", &data, "Where that is, or where the run's data is now"},
        {"--limit-test", &limit, "Uses only the first samples", {.min = 1}}},
       common_flags(settings, {"--layout", "--labels", "--name-column", "--label-column", "--ignore-value",
                               "--skip-bad", "--download", "--mirror"})});
}

void TestSetFlags::apply(const std::string& source, trainer::Settings& settings) const {
  trainer::require(images.empty() || (data.empty() && dataset.empty()),
                   "give --images without --data or --dataset");
  if (!images.empty()) {
    settings.data = images;
    settings.test_share = 1;
  } else if (!dataset.empty()) {
    settings.dataset = dataset;
  } else {
    const std::filesystem::path path = std::filesystem::absolute(source);
    const std::string run =
        path.string().ends_with(trainer::kOnnxFile) ? path.parent_path().string() : source;
    trainer::require(trainer::exists(run + trainer::kRecordFile),
                     source + " isn't a run's folder, so name the test set with --images or --dataset");
    const std::string labels = settings.labels, ignore_value = settings.ignore_value;
    use_data_of(run, settings);
    if (!labels.empty()) settings.labels = labels;
    if (!ignore_value.empty()) settings.ignore_value = ignore_value;
  }
  if (!data.empty()) settings.data = data;
  if (limit != trainer::kUnlimited) settings.limit_test = limit;
}

}  // namespace wick::tool
