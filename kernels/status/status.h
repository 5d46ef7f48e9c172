#pragma once

// How a training step tells the host about itself without the host waiting for it.

#include <cstdint>

#include <wick/kernels/runtime/count.h>
#include <wick/kernels/runtime/fault.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// What a step has measured. These are all floats, so that one all-reduce sums them over the ranks.
struct StepSums {
  float loss, correct, samples;  ///< As the loss kernel adds them up.
  float faults, stops;           ///< How many ranks have a fault, and how many were asked to stop.
};

struct StepStatus {
  StepSums sums;
  float loss_scale;
  int32_t metric_count;  ///< That of the PublishStatus.
};

/// Reports a fault if some bad elements were counted, with their number as its value.
struct ReportCount {
  static constexpr const char* name = "report_count";

  const int64_t* count;
  Fault kind;
  FaultWord* fault;

  WICK_HOST_DEVICE void operator()() const {
    if (*count > 0) *fault = make_fault(kind, *count);
  }
  void cpu() const { (*this)(); }
  void cuda(const Stream& stream) const;
};

/// Adds this rank's two flags to the sums, ahead of the all-reduce.
struct RaiseFlags {
  static constexpr const char* name = "raise_flags";

  StepSums* sums;
  // The host may write these at any time; for a GPU they are in pinned memory.
  const volatile FaultWord* fault;
  const volatile int32_t* stop;

  WICK_HOST_DEVICE void operator()() const {
    const bool faulted = *fault != 0;  // Both reads cross the bus before either is waited for.
    const bool stopped = *stop != 0;
    sums->faults = faulted ? 1 : 0;
    sums->stops = stopped ? 1 : 0;
  }
  void cpu() const { (*this)(); }
  void cuda(const Stream& stream) const;
};

/// Moves the sums into the step's slot of a ring that the host can read, and clears them for the next step.
struct PublishStatus {
  static constexpr const char* name = "publish_status";

  StepSums* sums;
  const float* loss_scale;  ///< Null stands for 1.
  StepStatus* ring;
  int64_t slots;
  Count step;
  RaiseFlags flags = {};      ///< With no all-reduce in between, they are raised here. Otherwise, null.
  CountAdvance advance = {};  ///< On a GPU, done last.
  // The sums of a task's metrics move likewise, to a ring with this many in each slot.
  int32_t metric_count = 0;
  float* metrics = nullptr;
  float* metric_ring = nullptr;

  /// Moves each `stride`th of them.
  WICK_HOST_DEVICE void move_metrics(int first, int stride) const {
    const int64_t start = step.get() % slots * metric_count;
    for (int index = first; index < metric_count; index += stride) {
      metric_ring[start + index] = metrics[index];
      metrics[index] = 0;
    }
  }
  WICK_HOST_DEVICE void operator()() const {
    if (flags.sums != nullptr) flags();
    ring[step.get() % slots] = {*sums, loss_scale == nullptr ? 1 : *loss_scale, metric_count};
    *sums = {};
  }
  void cpu() const {
    move_metrics(0, 1);
    (*this)();
  }
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
