#include <algorithm>
#include <optional>

#include <wick/config.h>
#include <wick/core/captured_step.h>
#include <wick/core/counter.h>
#include <wick/core/engine/weight_cast.h>
#include <wick/core/tensor.h>
#include <wick/core/upload.h>
#include <wick/kernels/compiler/generated_kernel.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/graph.h>

namespace wick {

/// Each counter that the step takes has a base on the device, which the graph's last kernel advances. So a
/// replay needs nothing from the host unless an eager step, or set(), has moved a counter since the last one.
struct CapturedStep::State {
  static constexpr int64_t kMostCounters = kernels::CountAdvance::kMostCounts;

  struct Entry {
    Counter counter;
    int64_t per_step = 0;
    std::optional<int64_t> base;  ///< What the device holds.
  };

  /// The state that this thread is capturing into, if any.
  static State*& capturing() { return context().state<State*>(); }

  static void write(const Tensor& numbers, size_t index, int64_t value) {
    upload(numbers.data<int64_t>() + index, Device::cuda, &value, 1);
  }

  // Made before the capture, since the graph's own memory is reused within a step.
  Tensor bases = Tensor::zeros({kMostCounters}, {DType::int64, Device::cuda});
  Tensor advances = Tensor::zeros({kMostCounters}, {DType::int64, Device::cuda});
  std::vector<Entry> entries;
  bool advanced = false;  ///< By a kernel of the step's own.
  std::unique_ptr<GpuGraph> graph;
};

void Counter::set(int64_t value) const {
  check(!context().capturing(),
        "a counter, such as the seed or the epoch, can't be set inside a captured step");
  *value_ = value;
}

kernels::Count Counter::take(int64_t amount) const {
  CapturedStep::State* step = CapturedStep::State::capturing();
  check(step == nullptr || !step->advanced, "a captured step took a counter after it had advanced them");
  *value_ += amount;
  if (step == nullptr) return {.offset = *value_ - amount};

  auto entry = std::ranges::find(step->entries, *this, &CapturedStep::State::Entry::counter);
  if (entry == step->entries.end()) entry = step->entries.insert(entry, {*this});
  entry->per_step += amount;
  check(std::ssize(step->entries) <= CapturedStep::State::kMostCounters,
        "a captured step can use at most {} counters", CapturedStep::State::kMostCounters);
  return {.offset = entry->per_step - amount,
          .base = step->bases.data<int64_t>() + (entry - step->entries.begin())};
}

kernels::CountAdvance Counter::take_advance() {
  CapturedStep::State* step = CapturedStep::State::capturing();
  if (step == nullptr) return {};
  step->advanced = true;
  return {step->bases.data<int64_t>(), step->advances.data<int64_t>()};
}

CapturedStep::CapturedStep(const std::function<void()>& step) {
  check(!context().capturing(), "a capture can't begin inside another");
  state_ = std::make_unique<State>();
  if constexpr (WICK_HAS_CUDA) GeneratedKernel::wait_for_wanted();  // This keeps the capture itself short.
  // Nothing has run, so the counters go back to where they were.
  const auto end_capture = [&] {
    State::capturing() = nullptr;
    forget_weight_casts();
    for (const auto& entry : state_->entries) *entry.counter.value_ -= entry.per_step;
  };
  State::capturing() = state_.get();
  forget_weight_casts();  // Each replay must make its own.
  try {
    state_->graph = std::make_unique<GpuGraph>([&] {
      step();
      if (!state_->advanced) state_->bases.add_(state_->advances);
    });
  } catch (...) {
    end_capture();
    throw;
  }
  end_capture();
  for (size_t i = 0; i < state_->entries.size(); ++i)
    State::write(state_->advances, i, state_->entries[i].per_step);
}

CapturedStep::~CapturedStep() = default;
CapturedStep::CapturedStep(CapturedStep&&) noexcept = default;
CapturedStep& CapturedStep::operator=(CapturedStep&&) noexcept = default;

void CapturedStep::replay() {
  check(!context().capturing(), "a captured step can't be replayed inside a capture");
  for (size_t i = 0; i < state_->entries.size(); ++i) {
    State::Entry& entry = state_->entries[i];
    if (entry.base != entry.counter.value()) State::write(state_->bases, i, entry.counter.value());
    entry.base = entry.counter.value();
  }
  forget_weight_casts();  // A replay changes weights without the host's counting it.
  state_->graph->launch();
  for (State::Entry& entry : state_->entries) entry.base = *entry.counter.value_ += entry.per_step;
}

}  // namespace wick
