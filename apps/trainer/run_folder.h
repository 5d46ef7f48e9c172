#pragma once

#include <memory>
#include <optional>
#include <string>

#include <wick/apps/trainer/checkpoint.h>
#include <wick/apps/trainer/figures.h>
#include <wick/apps/trainer/line_file.h>
#include <wick/apps/trainer/run_record.h>
#include <wick/apps/trainer/tensorboard.h>

namespace wick::trainer {

/// Makes a folder that didn't exist, named by the stem and the time.
std::string make_new_folder(const std::string& stem);

bool holds_a_run(const std::string& folder);

/// Makes a folder, and keeps other jobs out of it for as long as the returned handle lives.
[[nodiscard]] std::shared_ptr<void> lock_folder(const std::string& path);

/// For any rank. On another host than rank 0's, it makes the folder.
void save_trace(const std::string& folder, int rank, const std::string& trace);

/// The other files of a run, which only rank 0 has.
class RunFolder {
 public:
  /// Drops whatever is newer than `progress`: for a run's beginning, all of an earlier run's files.
  RunFolder(const Run& run, const Learner& learner, const Progress& progress, const Figures& figures);

  // metrics.jsonl, and TensorBoard's scalars
  void record_step(const Figures& figures);
  void record_epoch(const Figures& figures, const Progress::Sums& sums);

  /// Adds to the recipe's log file, if it has one.
  void log(const std::string& line);

  void save_checkpoint(Progress progress);

  /// Writes model.safetensors, and its score into run.json.
  void save_result(const Figures& figures, bool finished);

 private:
  void record(const Record& record);

  const Run& run_;
  const Learner& learner_;
  RunRecord record_;
  LineFile metrics_;
  EventFile events_;
  std::optional<LineFile> log_;
};

}  // namespace wick::trainer
