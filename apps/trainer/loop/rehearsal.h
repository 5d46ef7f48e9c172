#pragma once

#include <wick/apps/trainer/loop/train_state.h>
#include <wick/data/loader.h>

namespace wick::trainer {

/// For a scope, a task's minimize() calls this function.
class TaskConnection {
 public:
  TaskConnection(Task& task, std::function<void(const Tensor&, const std::string&)> minimize) : task_(task) {
    task.minimize_ = std::move(minimize);
  }
  ~TaskConnection() { task_.minimize_ = nullptr; }
  TaskConnection(const TaskConnection&) = delete;
  TaskConnection& operator=(const TaskConnection&) = delete;

 private:
  Task& task_;
};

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
