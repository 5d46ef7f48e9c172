#pragma once

#include <optional>
#include <string>

#include <wick/apps/trainer/evaluation.h>
#include <wick/apps/trainer/progress_bar.h>
#include <wick/apps/trainer/run_folder.h>
#include <wick/apps/trainer/step.h>

namespace wick::trainer {

/// Rank 0's account of a run: its printed lines, its progress bar and the records in its folder.
class Reporter {
 public:
  /// `samples` is an epoch's length.
  Reporter(const Run& run, const Learner& learner, const Progress& progress, int64_t samples);

  RunFolder& folder() { return folder_; }

  void begin_epoch(const Progress& progress);
  void end_step(const Progress& progress, const StepResult& result);
  /// `progress` is still that of the epoch's last step.
  void end_epoch(const Progress& progress, const Score& score);

  /// Saves the weights with their score, and after the last epoch prints the closing line.
  void save_result(const Progress& progress, const Score& score, bool finished);

  /// Prints a line above the bar, and logs it.
  void say(const std::string& line);

 private:
  void update(const Progress& progress);
  void update(const Score& score);
  void print(const std::string& pattern);

  const Run& run_;
  Figures figures_;
  RunFolder folder_;
  ProgressBar bar_;
};

}  // namespace wick::trainer
