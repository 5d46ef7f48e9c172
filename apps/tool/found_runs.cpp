#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include <wick/apps/tool/found_runs.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {

std::string FoundRun::task() const {
  const auto flag = std::ranges::find(record.settings, "task", &trainer::FlagValue::name);
  const bool is_known = record.app == "wick train" && flag != record.settings.end() &&
                        std::ranges::count(task_names(), flag->text()) > 0;
  return is_known ? flag->text() : "";
}

std::string FoundRun::headline() const {
  if (has_accuracy()) return fmt::format("{:.2f}%", accuracy());
  const std::string metric = task_named(task()).goal().metric;
  if (!is_tested() || !record.result->test.metrics.contains(metric)) return "";
  return fmt::format("{} {:.4g}", metric, record.result->test.metrics.at(metric));
}

std::vector<FoundRun> find_runs(const trainer::Invocation& job, const std::vector<std::string>& roots) {
  namespace fs = std::filesystem;
  std::vector<FoundRun> found;
  std::set<std::string> seen;
  for (const std::string& root : roots) {
    check(trainer::is_folder(root), "{} isn't a folder", root);
    for (const auto& entry :
         fs::recursive_directory_iterator(root, fs::directory_options::skip_permission_denied)) {
      const fs::path& path = entry.path();
      if (!path.string().ends_with(trainer::kRecordFile) || !seen.insert(fs::weakly_canonical(path)).second ||
          path.parent_path().parent_path().string().ends_with(trainer::kEarlierRuns))
        continue;
      try {
        found.push_back({path.parent_path(), trainer::read_run_record(path)});
      } catch (const Error& error) {
        trainer::warn(job, fmt::format("left out, since {}", error.what()));
      }
    }
  }
  std::ranges::sort(found, {}, [](const FoundRun& run) {
    const bool goes_by_loss =
        !run.has_accuracy() && run.record.result && !std::isnan(run.record.result->test.loss);
    const double loss = goes_by_loss ? run.record.result->test.loss : HUGE_VAL;
    const trainer::Goal goal = task_named(run.task()).goal();
    const bool has_figure = goes_by_loss && run.record.result->test.metrics.contains(goal.metric);
    const double figure = has_figure ? run.record.result->test.metrics.at(goal.metric) : NAN;
    return std::tuple(-run.accuracy(), std::isnan(figure), std::isnan(figure) ? "" : run.task(),
                      std::isnan(figure) ? loss
                      : goal.is_highest  ? -figure
                                         : figure,
                      run.folder);
  });
  return found;
}

}  // namespace wick::tool
