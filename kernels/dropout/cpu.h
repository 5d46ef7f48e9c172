#pragma once

#include <algorithm>

#include <wick/kernels/channels/cpu.h>
#include <wick/kernels/dropout/dropout.h>

namespace wick::kernels {

/// A mask's factors, a run at a time.
class DropoutFactors {
 public:
  explicit DropoutFactors(const DropoutMask& mask) : mask_(mask.resolved()) {
    std::fill_n(factors_, kRun, mask.scale);
  }

  const float* of(Run run) {
    for (int done = 0; mask_.on() && done < run.length;) {
      const int64_t place = (run.index + done) % mask_.sample_size;
      const auto length = static_cast<int>(std::min<int64_t>(run.length - done, mask_.sample_size - place));
      fill((run.index + done) / mask_.sample_size, place, length, factors_ + done);
      done += length;
    }
    return factors_;
  }

 private:
  static constexpr int kGroup = DropoutMask::kGroup;
  /// Draws that fill the widest vectors; a few spare ones beat a scalar tail.
  static constexpr int kAtOnce = 8;

  void fill(int64_t sample, int64_t place, int length, float* factors) const {
    const DropoutMask mask = mask_;
    const auto first = static_cast<uint64_t>(place / kGroup);
    const auto skipped = static_cast<int>(place % kGroup);
    using Drawn [[gnu::may_alias]] = uint16_t;
    alignas(64) uint64_t words[2 * (kRun / kGroup + kAtOnce)];
    const auto groups = static_cast<uint64_t>(round_up(ceil_div(skipped + length, kGroup), kAtOnce));
    for (uint64_t group = 0; group < groups; ++group) {
      const auto drawn = mask.bits(sample, first + group);
      words[2 * group] = drawn.y << 32 | (drawn.x & 0xffffffffU);
      words[2 * group + 1] = drawn.w << 32 | (drawn.z & 0xffffffffU);
    }
    const Drawn* halves = reinterpret_cast<const Drawn*>(words) + skipped;
    WICK_INDEPENDENT
    for (int i = 0; i < length; ++i) factors[i] = mask.factor(halves[i]);
  }

  DropoutMask mask_;
  alignas(64) float factors_[kRun];
};

}  // namespace wick::kernels
