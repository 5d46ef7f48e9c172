#pragma once

// docs/apps.md describes the file.

#include <cstdint>
#include <string>

#include <wick/data/weights.h>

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

/// Writes host tensors and metadata, to which it adds the format, the progress and a checksum.
void write_checkpoint_file(const std::string& path, const NamedTensors& tensors, data::Metadata metadata,
                           const Progress& progress);

/// Throws if the file is damaged.
data::TensorFile read_checkpoint_file(const std::string& path);

/// Throws unless the metadata has this format and version.
Progress parse_progress(const std::string& path, data::Metadata metadata);

}  // namespace wick::trainer
