#pragma once

// docs/apps.md describes the file.

#include <cstdint>
#include <string>

#include <wick/apps/trainer/learner.h>

namespace wick::trainer {

/// How far a run has come: all that a resume needs besides the Learner's tensors. None of it depends on the
/// number of ranks.
struct Progress {
  int64_t epoch = 0;     ///< Those that are complete.
  int64_t position = 0;  ///< In the next one, in all ranks' samples.
  int64_t step = 0;
  int64_t dropout_calls = 0;
  int64_t nonfinite_steps = 0;  ///< In a row, up to the latest.
  int64_t metrics_bytes = 0;
  double seconds = 0;

  /// Of the epoch so far.
  struct Sums {
    double loss = 0, seconds = 0;
    int64_t correct = 0, samples = 0;
  } sums;

  int64_t epochs_begun() const { return epoch + (position > 0 ? 1 : 0); }
};

bool holds_a_checkpoint(const std::string& folder);

/// Writes the run's checkpoint, and keeps the one before it. If it fails, both stay as they were.
void save_checkpoint(const Run& run, const Learner& learner, const Progress& progress);

/// A collective that gives all ranks the state in rank 0's newest whole checkpoint. Without any checkpoint it
/// changes nothing, and returns a run's beginning. Throws if all are damaged, or are of another run.
Progress resume(const Run& run, Learner& learner);

/// Removes all of a folder's checkpoints.
void remove_checkpoints(const std::string& folder);

}  // namespace wick::trainer
