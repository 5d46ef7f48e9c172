#include <new>
#include <utility>

#include <wick/apps/trainer/loop/status.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/run.h>

namespace wick::trainer {

StatusChannel::Shared::Shared(size_t bytes, Device device)
    : pinned(device == Device::cuda ? PinnedBuffer(bytes) : PinnedBuffer()),
      unpinned(device == Device::cuda ? Buffer() : Buffer(bytes, Device::cpu)),
      data(device == Device::cuda ? pinned.data() : unpinned.data()) {}

StatusChannel::StatusChannel(const Job& job, Tensor sums, Tensor loss_scale,
                             std::function<bool()> stop_requested)
    : ranks_(job.ranks),
      device_(job.device),
      sums_(std::move(sums)),
      loss_scale_(std::move(loss_scale)),
      stop_requested_(std::move(stop_requested)),
      memory_(sizeof(Mailbox), device_),
      mailbox_(new(memory_.data) Mailbox{}) {
  if (device_ == Device::cuda) arrivals_.resize(capacity());
}

void StatusChannel::publish(const Tensor& metrics) {
  const int64_t count = metrics.defined() ? metrics.numel() : 0;
  if (count > 0 && !metric_rings_.contains(count)) {
    ranks_->synchronize(device_);  // Allocating could wait, with no deadline, behind a collective.
    metric_rings_.try_emplace(count, capacity() * metrics.nbytes(), device_);
  }
  if (count > 0) ranks_->all_reduce(metrics, dist::Reduction::sum, "the step's metrics");
  auto* sums = sums_.data<kernels::StepSums>();
  mailbox_->stop = stop_requested_() ? 1 : 0;
  kernels::RaiseFlags flags{.sums = sums, .fault = fault_word(device_), .stop = &mailbox_->stop};
  if (ranks_->size() > 1) {
    kernels::run(device_, std::exchange(flags, {}));
    ranks_->all_reduce(sums_, dist::Reduction::sum, "the step's status");
  }
  kernels::run(device_,
               kernels::PublishStatus{
                   .sums = sums,
                   .loss_scale = loss_scale_.defined() ? loss_scale_.data<float>() : nullptr,
                   .ring = mailbox_->ring,
                   .slots = capacity(),
                   .step = sent_.take(1),
                   .flags = flags,
                   .advance = Counter::take_advance(),
                   .metric_count = static_cast<int32_t>(count),
                   .metrics = count > 0 ? metrics.data<float>() : nullptr,
                   .metric_ring = count > 0 ? static_cast<float*>(metric_rings_.at(count).data) : nullptr});
}

void StatusChannel::mark_sent() {
  if (device_ == Device::cpu) return;
  mailbox_->stop = stop_requested_() ? 1 : 0;  // A replay runs none of publish()'s host code.
  arrivals_[(sent_.value() - 1) % capacity()].record(context().stream());
}

StatusChannel::Received StatusChannel::receive() {
  const int64_t slot = received_++ % capacity();
  if (device_ == Device::cuda) ranks_->wait(arrivals_[slot]);
  const kernels::StepStatus status = mailbox_->ring[slot];
  if (status.sums.faults > 0) dist::fail_together(*ranks_, [&] { throw_if_faulted(device_); });
  const int64_t count = status.metric_count;
  if (count == 0) return {status};
  const float* metrics = static_cast<const float*>(metric_rings_.at(count).data) + slot * count;
  return {status, {metrics, metrics + count}};
}

}  // namespace wick::trainer
