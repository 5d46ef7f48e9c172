#pragma once

#include <memory>
#include <optional>
#include <string>

#include <wick/apps/trainer/loop/observer.h>
#include <wick/apps/trainer/store/checkpoint.h>
#include <wick/apps/trainer/store/line_file.h>
#include <wick/apps/trainer/store/run_record.h>
#include <wick/apps/trainer/store/tensorboard.h>

namespace wick::trainer {

/// Makes a folder that didn't exist, named by the stem and the time.
std::string make_new_folder(const std::string& stem);

bool holds_a_run(const std::string& folder);

/// Whether a folder has trained weights, which a resume could only replace with those of a new beginning.
bool has_lost_its_checkpoints(const std::string& folder);

/// Makes a folder, and keeps other jobs out of it for as long as the returned handle lives.
[[nodiscard]] std::shared_ptr<void> lock_folder(const std::string& path);

/// Writes a rank's profiles. On another host than rank 0's, it makes the folder.
class TraceWriter final : public Observer {
 public:
  explicit TraceWriter(const StoredRun& run) : run_(run) {}
  void profiled(const Profile& profile) override;

 private:
  const StoredRun& run_;
};

/// Writes the other files of a run, which only rank 0 has.
class RunFolder final : public Observer {
 public:
  /// Drops whatever is newer than `progress`. At a run's beginning it sets an earlier run's files aside.
  RunFolder(const StoredRun& run, const TrainState& state, const RunProgress& progress);

  // These two add to metrics.jsonl and to TensorBoard's scalars.
  void end_step(const RunProgress& progress, const Score& step) override;
  void end_epoch(const RunProgress& progress, const Score& test) override;
  void checkpoint(const RunProgress& progress) override;
  /// Writes the weights, and their score into run.json. A finished run also gets its model.onnx.
  void result(const RunProgress& progress, const Score& test, bool finished) override;

  /// Says in run.json why the run has ended, if that can still be written.
  void failed(const std::string& cause);

  /// Adds to the recipe's log file, if it has one.
  void log(const std::string& line);

 private:
  void record(const Record& record);
  /// Only once training is over. If that fails, it says why, and the run goes on.
  void write_onnx();

  const StoredRun& run_;
  const TrainState& state_;
  RunRecord record_;
  LineFile metrics_;
  EventFile events_;
  std::optional<LineFile> log_;
};

}  // namespace wick::trainer
