#include <wick/kernels/runtime/launch.h>
#include <wick/kernels/runtime/stream.h>
#include <wick/kernels/status/status.h>

namespace wick::kernels {
namespace {

// Each moves a few words, so its cost is the launch. Reaching pinned memory directly saves a copy's node.
__global__ void raise_flags_kernel(RaiseFlags operation) { operation(); }

__global__ void report_count_kernel(ReportCount operation) { operation(); }

__global__ void publish_status_kernel(PublishStatus operation) {
  if (threadIdx.x == 0) operation();
  operation.move_metrics(static_cast<int>(threadIdx.x), CountAdvance::kMostCounts);
  __syncthreads();  // Both read the step's number from one of the bases.
  const CountAdvance advance = operation.advance;
  if (advance.bases != nullptr) advance.bases[threadIdx.x] += advance.amounts[threadIdx.x];
}

}  // namespace

void RaiseFlags::cuda(const Stream& stream) const { launch(raise_flags_kernel, 1, 1, 0, stream, *this); }

void ReportCount::cuda(const Stream& stream) const { launch(report_count_kernel, 1, 1, 0, stream, *this); }

void PublishStatus::cuda(const Stream& stream) const {
  launch(publish_status_kernel, 1, CountAdvance::kMostCounts, 0, stream, *this);
}

}  // namespace wick::kernels
