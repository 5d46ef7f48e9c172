#pragma once

#include <wick/apps/trainer/loop/train_state.h>
#include <wick/data/loader.h>

namespace wick::trainer {

/// Calls a task's loss() while the thread is tracing, which shows whether a captured step would still do the
/// same.
class Rehearsal {
 public:
  /// Takes the shapes of a batch, but not its memory.
  void remember(const data::Batch& batch);

  void run(const Run& run, TrainState& state) const;

 private:
  data::Batch batch_;
};

}  // namespace wick::trainer
