#pragma once

#include <string>
#include <vector>

#include <wick/apps/trainer/store/run_record.h>
#include <wick/apps/trainer/support/invocation.h>

namespace wick::tool {

struct FoundRun {
  std::string folder;
  trainer::RunRecord record;

  bool is_tested() const { return record.result && record.result->test.total > 0; }
  bool has_accuracy() const { return record.result && record.result->accuracy(); }
  /// The --task of a run of `wick train`, if it records one.
  std::string task() const;
  /// The accuracy, or the figure that stands for its task's result, such as "iou 0.8123". It may be empty.
  std::string headline() const;
  /// In percent. A run without one counts as the worst.
  double accuracy() const { return has_accuracy() ? *record.result->accuracy() : -1; }
};

/// The runs in the folders and below them, each once, the best first. One whose record can't be read is named
/// and left out.
std::vector<FoundRun> find_runs(const trainer::Invocation& job, const std::vector<std::string>& roots);

}  // namespace wick::tool
