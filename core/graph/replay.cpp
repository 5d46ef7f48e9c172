#include <algorithm>
#include <unordered_map>

#include <wick/core/graph/modes.h>
#include <wick/core/graph/record.h>
#include <wick/core/graph/replay.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/kernels/runtime/waiting.h>

namespace wick {
namespace {

/// Hashes all that a capture would freeze of the records that it hears of.
class Digester final : public RecordListener {
 public:
  void add(const Record& record) override {
    const Attributes attributes = record.operation->attributes();
    mix(std::hash<std::string>{}(record.operation->name() + attributes.structure()));
    for (size_t i = 0; i < attributes.count_numbers(); ++i)
      mix(std::hash<long double>{}(attributes.number(i)));
    mix(record.with_gradients ? 1 : 0);
    for (const Tensor& input : record.inputs) input.defined() ? mix_in(input) : mix(0);
    for (const Tensor& output : record.outputs) {
      mix_in(output);
      results_.emplace_back(TensorImpl::shared(output));
    }
  }

  void add_host_work(const char* what) override {
    check(!thread_modes.traces, "the code {}", what);
    host_work = what;
  }

  /// Whether the code has kept any of its results.
  bool has_kept_results() const {
    return !std::ranges::all_of(results_, &std::weak_ptr<TensorImpl>::expired);
  }

  uint64_t digest = unrecorded_changes;
  const char* host_work = nullptr;

 private:
  void mix(uint64_t value) { digest = (digest ^ value ^ (digest >> 29)) * 0x9e3779b97f4a7c15; }

  /// A tensor from before the step is known by its memory. One that the step made is known by its turn.
  void mix_in(const Tensor& tensor) {
    const Storage& storage = storage_of(tensor);
    const bool is_new = storage.number >= first_new_;
    mix(is_new ? turns_.try_emplace(storage.number, turns_.size()).first->second : ~storage.number);
    if (!is_new) mix(reinterpret_cast<uintptr_t>(storage.data));
    mix(TensorImpl::shared(tensor)->offset);
    mix(static_cast<uint64_t>(tensor.dtype()) * 2 + (tensor.requires_grad() ? 1 : 0));
    for (const int64_t size : tensor.shape()) mix(size);
  }

  uint64_t first_new_ = Storage::next_number;
  std::unordered_map<uint64_t, uint64_t> turns_;
  std::vector<std::weak_ptr<TensorImpl>> results_;
};

}  // namespace

Replayer::Digest Replayer::watch(const std::function<void()>& code) {
  Digester digester;
  {
    const ModeScope modes;
    thread_modes.listener = &digester;
    code();
  }
  finish_deferred_work();
  keeps_results_ = digester.has_kept_results();
  if (digester.host_work == nullptr) return digester.digest;
  explain(fmt::format("the step {}", digester.host_work));
  return std::nullopt;
}

Replayer::Digest Replayer::trace_changeable_part() const {
  if (!options_.changeable_part) return std::nullopt;
  Digester digester;
  try {
    const ModeScope modes;
    thread_modes.listener = &digester;
    thread_modes.traces = true;
    options_.changeable_part();
  } catch (const Error&) {  // If it is a fault, the eager step reports it.
    return std::nullopt;
  }
  // A result that the code has kept has no values, so a real step must replace it.
  if (digester.has_kept_results()) return std::nullopt;
  return digester.digest;
}

void Replayer::explain(const std::string& reason) {
  if (std::exchange(reason_, reason) != reason && options_.on_eager) options_.on_eager(reason);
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

void Replayer::run(const std::function<void()>& step) {
  const bool is_due = graph_ && options_.check_every > 0 && replays_ % options_.check_every == 0;
  bool must_watch = false;
  if ((std::exchange(is_suspect_, false) || is_due) && eager_steps_ > 0) {
    const Digest before = std::exchange(changeable_part_, trace_changeable_part());
    must_watch = !agree(before && changeable_part_);
    if (!must_watch && !agree(before == changeable_part_)) start_over();
  }
  if (graph_ && !must_watch) {
    graph_->replay();
    ++replays_;
    return;
  }

  // After a quick change, a step must stay the same for longer and longer before it is captured again.
  const Digest before = last_step_;
  if (!must_watch && eager_steps_ >= options_.warm_up_steps << std::max(quick_changes_ - 1, 0)) {
    wait_for_stream();  // Capturing may free the cache, which would wait without a deadline.
    CapturedStep captured([&] { last_step_ = watch(step); });
    captured.replay();
    graph_ = std::move(captured);
    replays_ = 1;
    // A graph is right for the step that it was captured in, even if it isn't for the next.
    if (!agree(last_step_ && (last_step_ == before || options_.warm_up_steps < 2))) start_over();
    return;
  }
  last_step_ = watch(step);
  if (!agree(last_step_.has_value())) {
    quick_changes_ = 0;
    start_over();
  } else if (!agree(last_step_ == before || (!graph_ && eager_steps_ < options_.warm_up_steps))) {
    start_over();  // A first step may differ from the second, since it sets things up.
  } else {
    if (eager_steps_++ == 0) changeable_part_ = trace_changeable_part();
    if (!graph_) return;
    ++replays_;
    // The program now holds this step's results, which the graph would never update.
    if (!agree(!keeps_results_)) drop_graph();
  }
}

}  // namespace wick
