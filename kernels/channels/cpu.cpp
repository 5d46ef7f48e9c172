#include <wick/kernels/channels/cpu.h>

namespace wick::kernels {

Sweep::Sweep(int64_t count, int64_t channels)
    : count_(count),
      channels_(std::max<int64_t>(channels, 1)),
      period_(std::max<int64_t>(kRun / channels_, 1) * channels_),
      shares_(share_count(ceil_div(count, period_), period_)),
      // A page apart, or one core's prefetcher keeps taking the lines that the other is adding to.
      pitch_(period_ + 1024) {}

Buffer Sweep::repeat(const float* values, float absent) const {
  return repeat([&](int64_t channel) { return values == nullptr ? absent : values[channel]; });
}

Buffer Sweep::zeros() const {
  Buffer sums(shares_ * pitch_ * sizeof(float), Device::cpu);
  for (int64_t share = 0; share < shares_; ++share)
    std::fill_n(sums.data<float>() + share * pitch_, period_, 0.0F);
  return sums;
}

float Sweep::total(const Buffer& sums, int64_t channel) const {
  double sum = 0;
  for_each_lane(channel, [&](int64_t index) { sum += sums.data<float>()[index]; });
  return static_cast<float>(sum);
}

void Sweep::put_totals(const Buffer& sums, const ChannelTarget& target) const {
  for (int64_t channel = 0; target.data != nullptr && channel < channels_; ++channel) {
    target.put(channel, total(sums, channel));
  }
}

}  // namespace wick::kernels
