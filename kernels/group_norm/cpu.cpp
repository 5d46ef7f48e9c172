#include <algorithm>

#include <wick/kernels/channels/cpu.h>
#include <wick/kernels/group_norm/cpu_rows.h>
#include <wick/kernels/group_norm/formulas.h>
#include <wick/kernels/group_norm/group_norm.h>

namespace wick::kernels {
namespace {

/// GroupSums for each of some channels. In float64, the variance keeps its digits after one pass.
struct ChannelTerms {
  double *plain, *weighted;

  void add(int64_t first, int count, const float* a, const float* b) const {
    WICK_INDEPENDENT
    for (int i = 0; i < count; ++i) {
      plain[first + i] += a[i];
      weighted[first + i] += static_cast<double>(a[i]) * b[i];
    }
  }
};

/// Neighbouring groups of one sample. A group may be narrower than a vector, so the loops go across all these
/// groups, and each channel has a lane with its own sums and a copy of its group's values.
struct Slab {
  /// The floats of scratch space for each lane: four values, and two sums in float64.
  static constexpr int kScratch = 8;

  int64_t number(int group) const { return sample * op.groups + first_group + group; }
  /// The index of a channel of the first pixel.
  int64_t index(int channel) const { return sample * op.pixels * op.channels() + channel; }
  int first_channel(int group) const { return (first_group + group) * op.group_channels; }

  float* values(int which) const { return scratch + which * lanes; }
  void set(float* values, int group, float value) const {
    std::fill_n(values + group * op.group_channels, op.group_channels, value);
  }

  /// A run's `offset` is its first channel.
  template <class Body>
  void for_each_run(const Body& body) const {
    const int begin = first_channel(0);
    const int end = first_channel(groups);
    for (int64_t pixel = 0; pixel < op.pixels; ++pixel) {
      for (int channel = begin; channel < end; channel += kRun)
        body(Run{index(channel) + pixel * op.channels(), std::min(kRun, end - channel), channel - begin,
                 channel});
    }
  }

  /// Calls `terms(run, a, b)` to fill two arrays for each run, and then `finish(group, means)` with the means
  /// of each group's GroupSums.
  template <class Terms, class Finish>
  void average(const Terms& terms, const Finish& finish) const {
    auto* const memory = reinterpret_cast<double*>(values(4));
    const ChannelTerms sums{memory, memory + lanes};
    std::fill_n(memory, 2 * lanes, 0.0);
    for_each_run([&](Run run) {
      alignas(64) float a[kRun];
      alignas(64) float b[kRun];
      terms(run, a, b);
      sums.add(run.lane, run.length, a, b);
    });
    for (int group = 0, lane = 0; group < groups; ++group) {
      GroupSums<double> total{};
      for (; lane < (group + 1) * op.group_channels; ++lane)
        total = total + GroupSums<double>{sums.plain[lane], sums.weighted[lane]};
      finish(group, total * (1.0 / op.group_size()));
    }
  }

  const GroupNorm& op;
  int64_t sample;
  int first_group, groups;
  float* scratch;
  int64_t lanes;
};

/// Cuts the samples into blocks, and calls `body(slab, block)` for each block's in order. Where the blocks
/// are too few for the threads, these share the groups too, which changes no sum.
template <class Body>
void for_each_slab(const GroupNorm& op, int64_t blocks, const Body& body) {
  if (op.samples * op.pixels * op.channels() == 0) return;
  const int64_t cuts =
      std::min<int64_t>({ceil_div(num_threads(), blocks), op.groups, ceil_div(op.channels(), 32)});
  const int shares = share_count(blocks * cuts, 2 * op.samples * op.pixels * op.channels() / (blocks * cuts));
  const int64_t lanes = round_up(ceil_div(op.groups, cuts) * op.group_channels, kLineFloats);
  const ShareArrays scratch(shares, Slab::kScratch * lanes);
  for_each_share(blocks * cuts, shares, [&](Share share) {
    for (int64_t part = share.begin; part < share.end; ++part) {
      const int64_t block = part / cuts;
      const auto begin = static_cast<int>(op.groups * (part % cuts) / cuts);
      const auto end = static_cast<int>(op.groups * (part % cuts + 1) / cuts);

      const int64_t last = op.samples * (block + 1) / blocks;
      vectorized([=, memory = scratch[share.index]] {
        for (int64_t sample = op.samples * block / blocks; sample < last; ++sample)
          body(Slab{op, sample, begin, end - begin, memory, lanes}, block);
      });
    }
  });
}

void add_residual(const GroupNorm& op, const Slab& slab) {
  Reader input(op.dtype, op.input);
  Reader residual(op.residual_dtype, op.residual);
  Writer output(op.dtype, op.sum, 0);
  slab.for_each_run([&](Run run) {
    const float* x = input(run);
    const float* other = residual(run);
    float* sum = output.begin(run);
    WICK_INDEPENDENT
    for (int i = 0; i < run.length; ++i) sum[i] = x[i] + other[i];
    output.end(run);
  });
}

void normalize_slab(const GroupNorm& op, const Slab& slab) {
  Reader input(op.dtype, op.values());
  float* const means = slab.values(0);
  float* const scales = slab.values(1);
  // Measuring from a group's first element keeps the digits of values that lie far from zero.
  for (int group = 0; group < slab.groups; ++group)
    slab.set(means, group, *input({slab.index(slab.first_channel(group)), 1, 0, 0}));
  slab.average(
      [&](Run run, float* a, float* b) {
        const float* x = input(run);
        WICK_INDEPENDENT
        for (int i = 0; i < run.length; ++i) a[i] = b[i] = x[i] - means[run.lane + i];
      },
      [&](int group, GroupSums<double> distances) {
        const int64_t number = slab.number(group);
        op.mean[number] = static_cast<float>(means[group * op.group_channels] + distances.plain);
        op.inverse_deviation[number] = inverse_deviation_of(distances.variance(), op.eps);
        slab.set(means, group, op.mean[number]);
        slab.set(scales, group, op.inverse_deviation[number]);
      });
  Writer output(op.dtype, op.output, 0);
  slab.for_each_run([&](Run run) {
    const float* x = input(run);
    float* y = output.begin(run);
    WICK_INDEPENDENT
    for (int i = 0; i < run.length; ++i) {
      y[i] = standardized(x[i], means[run.lane + i], scales[run.lane + i]) * op.weight[run.offset + i] +
             op.bias[run.offset + i];
    }
    output.end(run);
  });
}

/// Adds the terms of the bias's and the weight's gradients to `parameters`, if those are wanted.
void differentiate_slab(const GroupNormGradient& op, const Slab& slab, ChannelTerms parameters) {
  const GroupNorm& norm = op.forward;
  Reader input(norm.dtype, norm.values());
  Reader gradient(norm.dtype, op.output_gradient);
  float* const means = slab.values(0);
  float* const scales = slab.values(1);
  float* const plain = slab.values(2);
  float* const weighted = slab.values(3);
  for (int group = 0; group < slab.groups; ++group) {
    slab.set(means, group, norm.mean[slab.number(group)]);
    slab.set(scales, group, norm.inverse_deviation[slab.number(group)]);
  }
  const auto read = [&](Run run, float* scaled, float* standard) {
    const float* x = input(run);
    const float* dy = gradient(run);
    WICK_INDEPENDENT
    for (int i = 0; i < run.length; ++i) {
      scaled[i] = dy[i] * norm.weight[run.offset + i];
      standard[i] = standardized(x[i], means[run.lane + i], scales[run.lane + i]);
    }
    return dy;
  };
  if (norm.output != nullptr) {
    slab.average(read, [&](int group, GroupSums<double> found) {
      slab.set(plain, group, static_cast<float>(found.plain));
      slab.set(weighted, group, static_cast<float>(found.weighted));
    });
  }
  Reader earlier(norm.dtype, op.accumulate ? op.gradient_so_far() : nullptr);
  Writer output(norm.dtype, norm.output, 0);
  slab.for_each_run([&](Run run) {
    alignas(64) float scaled[kRun];
    alignas(64) float standard[kRun];
    const float* dy = read(run, scaled, standard);
    if (op.wants_parameters()) parameters.add(run.offset, run.length, dy, standard);
    if (norm.output == nullptr) return;
    const float* before = earlier(run);
    float* dx = output.begin(run);
    WICK_INDEPENDENT
    for (int i = 0; i < run.length; ++i) {
      const int64_t lane = run.lane + i;
      dx[i] = before[i] + group_gradient(scaled[i], standard[i], plain[lane], weighted[lane], scales[lane]);
    }
    output.end(run);
  });
}

}  // namespace

void GroupNorm::cpu() const {
  if (pixels == 1 && group_channels > 0) return normalize_rows(*this);
  for_each_slab(*this, std::min<int64_t>(samples, num_threads()), [](const Slab& slab, int64_t /*block*/) {
    if (slab.op.residual != nullptr) add_residual(slab.op, slab);
    normalize_slab(slab.op, slab);
  });
}

void GroupNormGradient::cpu() const {
  // Each block of samples has its own sums for the parameters, so the blocks then depend only on the sizes.
  const int64_t most =
      wants_parameters() ? std::clamp<int64_t>(forward.samples * forward.pixels / 16, 1, 64) : num_threads();
  const int64_t blocks = std::min(forward.samples, most);
  const int64_t channels = wants_parameters() ? forward.channels() : 0;
  const Buffer buffer(2 * blocks * channels * sizeof(double), Device::cpu);
  auto* const sums = buffer.data<double>();
  std::fill_n(sums, 2 * blocks * channels, 0.0);
  if (forward.pixels == 1 && blocks * forward.group_channels > 0) {
    differentiate_rows(*this, blocks, sums);
  } else {
    for_each_slab(forward, blocks, [=, op = *this](const Slab& slab, int64_t block) {
      differentiate_slab(op, slab, {sums + 2 * block * channels, sums + (2 * block + 1) * channels});
    });
  }
  for (int64_t block = 1; block < blocks; ++block) {
    for (int64_t i = 0; i < 2 * channels; ++i) sums[i] += sums[2 * block * channels + i];
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    bias_gradient.put(channel, blocks == 0 ? 0 : static_cast<float>(sums[channel]));
    weight_gradient.put(channel, blocks == 0 ? 0 : static_cast<float>(sums[channels + channel]));
  }
}

}  // namespace wick::kernels
