#pragma once

#include <string>

#include <wick/apps/trainer/console/progress_bar.h>
#include <wick/apps/trainer/store/run_folder.h>

namespace wick::trainer {

/// Prints rank 0's account of a run: the recipe's lines, and a progress bar.
class Reporter final : public Observer {
 public:
  /// The lines also go to the folder's log.
  Reporter(const StoredRun& run, RunFolder& folder, const RunProgress& progress);

  void begin_epoch(const TrainState& state, const RunProgress& progress) override;
  void end_step(const RunProgress& progress, const Score& step) override;
  void end_epoch(const RunProgress& progress, const Score& test) override;
  void profiled(const Profile& profile) override { say(profile.table()); }
  void stays_eager(const std::string& reason) override {
    say("Steps run without a CUDA graph, since " + reason);
  }
  void paused(const RunProgress& progress) override;
  void result(const RunProgress& progress, const Score& test, bool finished) override;

 private:
  void update(const RunProgress& progress);
  void update(const Score& test);
  void print(const std::string& pattern);
  /// Prints a line above the bar, and logs it.
  void say(const std::string& line);

  const StoredRun& run_;
  RunFolder& folder_;
  LogFields fields_;
  LogFields last_line_;  ///< As they were at the latest step's line, or at the epoch's start.
  ProgressBar bar_;
};

/// Prints the mean and the standard deviation of several runs' accuracies, or else of their losses.
void print_mean(const std::vector<Score>& scores);

}  // namespace wick::trainer
