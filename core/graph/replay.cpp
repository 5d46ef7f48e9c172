#include <algorithm>
#include <memory>
#include <utility>

#include <wick/core/graph/replay.h>
#include <wick/kernels/runtime/allocator.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/waiting.h>

namespace wick {

void Replayer::run(const std::function<void()>& step) {
  const bool is_due = options_.check_every > 0 && replays_ % options_.check_every == 0;
  if (std::exchange(is_suspect_, false) || (graph_ && is_due)) return run_eagerly(step);
  if (graph_ && options_.changeable_part && !agree(is_changeable_part_unchanged())) start_over();
  if (graph_) {
    graph_->replay();
    ++replays_;
    return;
  }
  // After each quick change, a step must stay the same for longer before it is captured again.
  const bool is_steady = eager_steps_ >= options_.warm_up_steps << std::max(quick_changes_ - 1, 0);
  is_steady ? capture(step) : run_eagerly(step);
}

void Replayer::run_eagerly(const std::function<void()>& step) {
  // A check works in the graph's own memory, so that the step doesn't need twice its size.
  const auto end_loans = [](Allocator* allocator) { allocator->prefer_loans(false); };
  std::unique_ptr<Allocator, decltype(end_loans)> lender(graph_ ? context().allocator(Device::cuda).get()
                                                                : nullptr);
  if (lender) lender->prefer_loans(true);
  const Digest before = std::exchange(last_step_, digest_of(step));
  lender.reset();
  const char* obstacle = last_step_.host_work;
  if (obstacle == nullptr && options_.changeable_part &&
      (last_step_.keeps_results || last_step_.has_own_function))
    obstacle =
        "may change at any time, and can't be checked, since it keeps a result or has a function of its own";
  if (obstacle != nullptr) explain(fmt::format("the step {}", obstacle));
  // A first step may differ from the second, since it sets things up.
  const bool is_same = last_step_.hash == before.hash || (!graph_ && eager_steps_ < options_.warm_up_steps);
  if (!agree(obstacle == nullptr)) {
    drop_graph();
    eager_steps_ = 0;
  } else if (!agree(is_same)) {
    start_over();
    eager_steps_ = 1;  // This one was of the new kind.
  } else if (!graph_) {
    ++eager_steps_;
  } else {
    ++replays_;
    // The graph would never update results that the program has kept of this step.
    if (!agree(!last_step_.keeps_results && !last_step_.has_own_function)) drop_graph();
  }
}

void Replayer::capture(const std::function<void()>& step) {
  if (options_.changeable_part) changeable_part_ = trace_changeable_part();
  if (options_.changeable_part && !agree(changeable_part_.has_value())) {
    explain("the step may change at any time, and can't be traced to check that");
    eager_steps_ = 0;
    return run_eagerly(step);
  }
  wait_for_stream();  // Capturing may free the cache, which would wait without a deadline.
  const Digest before = last_step_;
  CapturedStep captured([&] { last_step_ = digest_of(step); });
  const bool lasts = agree(last_step_.host_work == nullptr &&
                           (last_step_.hash == before.hash || options_.warm_up_steps < 2));
  // A graph is right for the step that it was captured in, even if it isn't for the next.
  captured.replay();
  graph_ = std::move(captured);
  replays_ = 1;
  if (!lasts) start_over();
}

std::optional<Digest> Replayer::trace_changeable_part() const {
  try {
    const Digest digest = digest_of(options_.changeable_part, true);
    if (!digest.keeps_results && !digest.has_own_function) return digest;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if it is a fault, the eager step reports it.
  }
  return std::nullopt;
}

bool Replayer::is_changeable_part_unchanged() const {
  const std::optional<Digest> now = trace_changeable_part();
  if (!now || !changeable_part_) return false;
  if (now->hash == changeable_part_->hash) return true;
  // Host code that works only once has just done so, on tensors without values.
  const std::optional<Digest> again = now->changes_in_place ? trace_changeable_part() : now;
  check(
      !again || again->hash == now->hash,
      "a step changed a tensor in place only once, while it was being checked for replay, so that change is "
      "lost; make it outside the step, or turn graphs off");
  return false;
}

void Replayer::drop_graph() {
  if (graph_) wait_for_stream();
  graph_.reset();
}

void Replayer::start_over() {
  constexpr int64_t replays_that_pay = 8;
  drop_graph();
  quick_changes_ = replays_ < replays_that_pay ? std::min(quick_changes_ + 1, 10) : 0;
  if (quick_changes_ > 3)
    explain("the numbers or the tensors that the step's host code passes keep changing");
  eager_steps_ = 0;
  replays_ = 0;
}

void Replayer::explain(const std::string& reason) {
  if (std::exchange(reason_, reason) != reason && options_.on_eager) options_.on_eager(reason);
}

}  // namespace wick
