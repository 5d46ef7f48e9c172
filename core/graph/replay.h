// Running a step again and again on a GPU: eagerly at first, and then as one graph for as long as that is
// right.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <wick/core/captured_step.h>

namespace wick {

struct ReplayOptions {
  int warm_up_steps = 2;  ///< Real steps, in which plans, workspaces and NCCL's connections come to exist.
  /// How many replays may go by between checks that the step is still the same. With 0, only check_next() has
  /// it checked.
  int64_t check_every = 100;
  /// The part of the step whose host code might change, such as its forward pass. A check traces this, which
  /// gives the GPU no work. Without it, or if it can't be traced, a check is a whole eager step.
  std::function<void()> changeable_part;
  /// For several ranks, which must replay together: a collective that returns whether all have given it true.
  std::function<bool(bool)> all_agree;
  /// Hears once of each reason for which steps stay eager.
  std::function<void(const std::string& reason)> on_eager;
};

/// A CapturedStep repeats the operations, numbers and tensors that it was captured with. This compares them
/// with what the step's host code does now, and captures anew if anything differs. A step that keeps
/// changing, runs a hook, reads a result or draws on the host stays eager.
class Replayer {
 public:
  explicit Replayer(ReplayOptions options = {}) : options_(std::move(options)) {}

  /// Runs the step, or replays it. Every call must be given the same step, on tensors of the same shapes.
  void run(const std::function<void()>& step);

  /// Has the next step checked. Call it after any code that may have changed what the step does.
  void check_next() { is_suspect_ = true; }

  bool has_graph() const { return graph_.has_value(); }

 private:
  /// A digest of what some code did. It is empty if no graph could repeat that.
  using Digest = std::optional<uint64_t>;

  Digest watch(const std::function<void()>& code);
  Digest trace_changeable_part() const;
  bool agree(bool own) const { return options_.all_agree ? options_.all_agree(own) : own; }
  void drop_graph();
  void start_over();
  void explain(const std::string& reason);

  ReplayOptions options_;
  std::optional<CapturedStep> graph_;
  Digest last_step_, changeable_part_;
  int eager_steps_ = 0;    ///< In a row, since anything changed.
  int quick_changes_ = 0;  ///< The changes in a row that came before a graph had paid for itself.
  int64_t replays_ = 0;
  bool is_suspect_ = false, keeps_results_ = false;
  std::string reason_;
};

}  // namespace wick
