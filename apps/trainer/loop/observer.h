#pragma once

#include <wick/apps/trainer/loop/progress.h>
#include <wick/core/profiler.h>

namespace wick::trainer {

struct TrainState;

/// Follows a run. The loop itself prints nothing and writes nothing: the run's folder, the terminal and a
/// host's callback are all observers, and each rank has its own.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void begin_epoch(const TrainState& /*state*/, const RunProgress& /*progress*/) {}
  virtual void end_step(const RunProgress& /*progress*/, const Score& /*step*/) {}
  /// `progress` is still that of the epoch's last step.
  virtual void end_epoch(const RunProgress& /*progress*/, const Score& /*test*/) {}
  virtual void profiled(const Profile& /*profile*/) {}
  virtual void paused(const RunProgress& /*progress*/) {}
  /// Says why a GPU's steps aren't replayed as a graph.
  virtual void stays_eager(const std::string& /*reason*/) {}
  /// Whether end_step() may change what a step does.
  virtual bool runs_users_code() const { return false; }

  // If one of these two throws on any rank, the run fails on all.
  virtual void checkpoint(const RunProgress& /*progress*/) {}
  /// The state's result_weights() have this score.
  virtual void result(const RunProgress& /*progress*/, const Score& /*test*/, bool /*finished*/) {}
};

}  // namespace wick::trainer
