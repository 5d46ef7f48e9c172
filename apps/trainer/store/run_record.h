#pragma once

// run.json

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <wick/apps/trainer/score.h>
#include <wick/apps/trainer/support/flag_value.h>

namespace wick::trainer {

struct RunRecord {
  /// The score of the weights beside it.
  struct Result {
    int64_t epoch, step;
    Score test;

    /// In percent, and absent unless the task classifies.
    std::optional<double> accuracy() const {
      if (!test.correct) return std::nullopt;
      return 100 * static_cast<double>(*test.correct) / static_cast<double>(test.total);
    }
  };

  std::string app;
  std::vector<std::string> command;
  std::string directory;  ///< The working one, from which the settings' paths start.
  std::vector<FlagValue> settings;
  Tags tags;
  std::string model;
  int64_t parameters = 0;
  std::string optimizer, scheduler;
  std::string commit;  ///< Empty outside a repository.
  int ranks = 1;
  std::string device;
  std::vector<std::string> data_notes;  ///< What a reader of the score should know about the data.
  bool validates = false;  ///< Whether the epochs' scores, and an unfinished result, are a validation set's.
  bool finished = false;
  std::optional<Result> result;
  std::string failure;       ///< The error that ended it, if one did.
  std::string onnx_failure;  ///< Why it has finished without a model.onnx, if it has.

  const char* state() const {
    return failure.starts_with("training has diverged") ? "diverged"
           : !failure.empty()                           ? "failed"
           : finished                                   ? "finished"
                                                        : "unfinished";
  }
};

/// Replaces the file atomically, adding the versions of wick and its libraries.
void write_run_record(const std::string& path, const RunRecord& record);

/// Settings that weren't given are left out. Of the others, numbers and lists come back as texts.
RunRecord read_run_record(const std::string& path);

}  // namespace wick::trainer
