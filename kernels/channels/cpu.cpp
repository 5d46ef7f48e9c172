#include <wick/kernels/channels/cpu.h>

namespace wick::kernels {

Chunks::Chunks(int64_t pixels, int64_t channels, int64_t cost)
    : count(pixels),
      shares(share_count(pixels, channels * cost)),
      size(std::max<int64_t>(std::min(4096 / std::max<int64_t>(channels, 1), ceil_div(pixels, shares)), 1)) {}

Lanes::Lanes(int64_t channel_count)
    : channels(std::max<int64_t>(channel_count, 1)),
      period(std::max<int64_t>(kRun / channels, 1) * channels) {}

LaneValues Lanes::repeat(const float* values, float absent) const {
  if (values == nullptr) return repeat([=](int64_t /*channel*/) { return absent; });
  return repeat([=](int64_t channel) { return values[channel]; });
}

LaneSums::LaneSums(const Lanes& lanes)
    : lanes_(lanes),
      progress_(num_threads()),
      sums_(num_threads(), lanes.period),
      totals_(progress_.size() * lanes.channels * sizeof(double), Device::cpu) {}

float* LaneSums::open(int share, Pixels pixels) {
  constexpr int64_t most_terms = 256;
  int64_t& terms = progress_[share].terms;
  if (terms < 0) {
    std::fill_n(totals_.data<double>() + share * lanes_.channels, lanes_.channels, 0.0);
    sums_.zero(share);
    terms = 0;
  }
  if (terms >= most_terms) fold(share);
  terms += ceil_div(pixels.count() * lanes_.channels, lanes_.period);
  return sums_[share];
}

void LaneSums::fold(int share) {
  double* totals = totals_.data<double>() + share * lanes_.channels;
  for (int64_t first = 0; first < lanes_.period; first += lanes_.channels) {
    const float* sums = sums_[share] + first;
    for (int64_t channel = 0; channel < lanes_.channels; ++channel) totals[channel] += sums[channel];
  }
  sums_.zero(share);
  progress_[share].terms = 0;
}

std::vector<double> LaneSums::totals() {
  std::vector<double> all(lanes_.channels);
  for (int share = 0; share < std::ssize(progress_); ++share) {
    if (progress_[share].terms < 0) continue;
    fold(share);
    const double* own = totals_.data<double>() + share * lanes_.channels;
    for (int64_t channel = 0; channel < lanes_.channels; ++channel) all[channel] += own[channel];
  }
  return all;
}

ChannelSums::ChannelSums(int64_t channel_count, const ChannelTarget& target)
    : PixelSink(channel_count), target_(target), lanes_(channel_count) {
  if (target.data != nullptr) sums_.emplace(lanes_);
}

void ChannelSums::write(int share, Pixels pixels, const float* values) {
  if (!sums_) return;
  vectorized([=, lanes = lanes_, sums = sums_->open(share, pixels)] {
    lanes.for_each_run(pixels, [&](Run run) {
      WICK_INDEPENDENT
      for (int i = 0; i < run.length; ++i) sums[run.lane + i] += values[run.offset + i];
    });
  });
}

void ChannelSums::finish() {
  if (!sums_) return;
  const std::vector<double> totals = sums_->totals();
  for (int64_t channel = 0; channel < channels; ++channel)
    target_.put(channel, static_cast<float>(totals[channel]));
}

}  // namespace wick::kernels
