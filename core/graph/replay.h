// Running a step again and again on a GPU: eagerly at first, and then as one graph for as long as that is
// right.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <wick/core/captured_step.h>
#include <wick/core/graph/digest.h>

namespace wick {

struct ReplayOptions {
  int warm_up_steps = 2;  ///< Real steps, in which plans, workspaces and NCCL's connections come to exist.
  /// After so many replays, a step runs eagerly and is compared with the captured one. With 0, only
  /// check_next() has that done.
  int64_t check_every = 1000;
  /// For a step that may change at any time: the part that might, such as its forward pass. It is traced
  /// before every replay, which gives the GPU no work.
  std::function<void()> changeable_part;
  /// For several ranks, which must replay together: a collective that returns whether all have given it true.
  std::function<bool(bool)> all_agree;
  /// Hears once of each reason for which steps stay eager.
  std::function<void(const std::string& reason)> on_eager;
};

/// A CapturedStep repeats the operations, numbers and tensors that it was captured with. This compares them
/// with what the step's host code does now, and captures anew if anything differs. A step that keeps
/// changing, runs a hook, reads a result or draws on the host stays eager.
///
/// The step may draw from a loader that is capturable(). Run a short last batch without the replayer, and
/// step a scheduler outside the step. Learning rates, the loader's position and tensors' elements may change
/// without check_next().
class Replayer {
 public:
  explicit Replayer(ReplayOptions options = {}) : options_(std::move(options)) {}

  /// Runs the step, or replays it. Every call must be given the same step, on tensors of the same shapes.
  void run(const std::function<void()>& step);

  /// Has the next step checked. Call it, on all ranks, after any code that may have changed what the step
  /// does.
  void check_next() { is_suspect_ = true; }

  bool has_graph() const { return graph_.has_value(); }

 private:
  void run_eagerly(const std::function<void()>& step);
  void capture(const std::function<void()>& step);
  std::optional<Digest> trace_changeable_part() const;
  bool is_changeable_part_unchanged() const;

  bool agree(bool own) const { return options_.all_agree ? options_.all_agree(own) : own; }
  void drop_graph();
  void start_over();
  void explain(const std::string& reason);

  ReplayOptions options_;
  std::optional<CapturedStep> graph_;
  Digest last_step_;
  std::optional<Digest> changeable_part_;  ///< As it was at the capture.
  int eager_steps_ = 0;                    ///< In a row, since anything changed.
  int quick_changes_ = 0;  ///< The changes in a row that came before a graph had paid for itself.
  int64_t replays_ = 0;
  bool is_suspect_ = false;
  std::string reason_;
};

}  // namespace wick
