#pragma once

#include <functional>
#include <map>
#include <vector>

#include <wick/apps/trainer/job.h>
#include <wick/core/counter.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/stream.h>
#include <wick/kernels/status/status.h>

namespace wick::trainer {

/// Carries each step's sums, added up over the ranks, to the host, and stop requests the other way. On a GPU
/// both go through pinned memory, so the host learns of one step while the next is running.
class StatusChannel {
 public:
  /// `sums` holds a kernels::StepSums. `loss_scale` may be undefined.
  StatusChannel(const Job& job, Tensor sums, Tensor loss_scale, std::function<bool()> stop_requested);

  /// How many steps may be on their way.
  int64_t capacity() const { return device_ == Device::cuda ? 2 : 1; }

  /// The last thing in a step, and captured with it. The sums of any `metrics` are as many on all ranks.
  void publish(const Tensor& metrics = {});

  /// The first thing after a step, be it eager or replayed.
  void mark_sent();

  struct Received : kernels::StepStatus {
    std::vector<double> metrics;
  };
  /// Waits, under the deadline, for the oldest step on its way. Throws on all ranks if any had a fault.
  Received receive();

 private:
  /// The memory that both the host and the device use.
  struct Mailbox {
    kernels::StepStatus ring[2];
    volatile int32_t stop;
  };

  /// Memory that both can reach.
  struct Shared {
    Shared(size_t bytes, Device device);

    PinnedBuffer pinned;
    Buffer unpinned;
    void* data;
  };

  std::shared_ptr<dist::Communicator> ranks_;
  Device device_;
  Tensor sums_, loss_scale_;
  std::function<bool()> stop_requested_;
  Shared memory_;
  Mailbox* mailbox_;
  /// By the size of their slots. A captured step keeps to its ring when later steps need a larger one.
  std::map<int64_t, Shared> metric_rings_;
  std::vector<Event> arrivals_;  ///< One per slot; none on the CPU.
  Counter sent_;
  int64_t received_ = 0;
};

}  // namespace wick::trainer
