#include <wick/kernels/channels/cuda.h>

namespace wick::kernels {
namespace {

__global__ void __launch_bounds__(kBlock)
    channel_sums_kernel(const float* partials, int64_t channels, int64_t parts, ChannelTarget target) {
  join_partials(partials, channels, parts, [&](int64_t channel, float sum) { target.put(channel, sum); });
}

}  // namespace

ChannelSums::ChannelSums(const ColumnGrid& columns, int64_t channels, const ChannelTarget& target)
    : channels_(channels),
      parts_(columns.grid.y),
      target_(target),
      partials_(columns.partials<float>(target.data == nullptr ? 0 : channels)) {}

void ChannelSums::finish(const Stream& stream) const {
  if (target_.data == nullptr) return;
  launch(channel_sums_kernel, grid_for(channels_ * kWarp), kBlock, 0, stream, partials(), channels_, parts_,
         target_);
}

}  // namespace wick::kernels
