#pragma once

// The loop of BatchNorm's passes on the CPU. Inside a convolution they work in the cache, where every
// instruction counts, so the usual sets of options are compiled apart.

#include <wick/kernels/activation/cpu.h>
#include <wick/kernels/batch_norm/formulas.h>

namespace wick::kernels {

/// The terms' constants for each lane, and a loop over the elements with them.
class BatchNormLoop {
 public:
  explicit BatchNormLoop(const BatchNormTerms& of)
      : terms(of),
        lanes(of.channels),
        input_bias_(lanes.repeat(of.input_bias, 0)),
        mean_(lanes.repeat(of.mean, 0)),
        scale_(lanes.repeat([&](int64_t channel) { return channel_scale(of, channel); })),
        bias_(lanes.repeat(of.bias, 0)) {}

  /// Calls `body(lane, offset, formula, x, residual, dy)` for each element. The output's gradient is
  /// null in a forward pass, and only there. The body captures by value.
  template <class Body>
  void for_each(Pixels pixels, const void* output_gradient, const Body& body) const {
    const bool has_before = terms.before != Activation::none;
    const bool has_residual = terms.residual != nullptr;
    if (has_before && (!is_clamp(terms.before) || has_residual || terms.after != Activation::none)) {
      loop<ActivationTable, ActivationTable, true, true, true>(pixels, output_gradient, body);
    } else if (has_before) {
      loop<ClampTable, ClampTable, true, false, false>(pixels, output_gradient, body);
    } else if (!is_clamp(terms.after)) {
      loop<ClampTable, ActivationTable, false, true, true>(pixels, output_gradient, body);
    } else if (has_residual) {
      loop<ClampTable, ClampTable, false, true, true>(pixels, output_gradient, body);
    } else {
      loop<ClampTable, ClampTable, false, true, false>(pixels, output_gradient, body);
    }
  }

  /// Queues what the loop reads, but for the output's gradient.
  void will_read(Pixels pixels, Prefetcher& prefetcher) const {
    will_touch(terms.input, terms.dtype, terms.channels, pixels, prefetcher);
    will_touch(terms.residual, terms.dtype, terms.channels, pixels, prefetcher);
  }

  const BatchNormTerms terms;
  const Lanes lanes;

 private:
  template <class BeforeTable, class AfterTable, bool Before, bool After, bool Residual, class Body>
  void loop(Pixels pixels, const void* output_gradient, const Body& body) const {
    vectorized([=, this] {
      const bool is_forward = output_gradient == nullptr;
      BeforeTable before(Before ? terms.before : Activation::none, terms.negative_slope,
                         is_forward ? Needs::values : Needs::both);
      AfterTable after(After ? terms.after : Activation::none, terms.negative_slope,
                       is_forward ? Needs::values : Needs::slopes);
      const auto* shifts = input_bias_.data();
      const auto* means = mean_.data();
      const auto* scales = scale_.data();
      const auto* biases = bias_.data();
      Reader read_input(terms.dtype, terms.input);
      Reader read_residual(terms.dtype, Residual ? terms.residual : nullptr);
      Reader read_gradient(terms.dtype, output_gradient);
      lanes.for_each_run(pixels, [&](Run run) {
        const float* x = read_input(run);
        const float* residual = read_residual(run);
        const float* dy = read_gradient(run);
        const auto shift = [&](int i) { return Before ? shifts[run.lane + i] : kNothing; };
        const auto added = [&](int i) { return Residual ? residual[i] : kNothing; };
        const auto formula = [&]<class Fn>(int i, Fn last) {
          const int64_t lane = run.lane + i;
          return ChannelFormula<decltype(before[i]), Fn>{before[i],   last,         shift(i),
                                                         means[lane], scales[lane], biases[lane]};
        };
        before.fill(run.length, [&](int i) { return x[i] + shift(i); });
        after.fill(run.length, [&](int i) { return formula(i, CurvePoint{}).affine(x[i], added(i)); });
        WICK_INDEPENDENT
        for (int i = 0; i < run.length; ++i)
          body(run.lane + i, run.offset + i, formula(i, after[i]), x[i], added(i), dy[i]);
      });
    });
  }

  LaneValues input_bias_, mean_, scale_, bias_;
};

/// Stores pixels, and then has a reduction read them back from the cache, as they were rounded.
template <class Reduction>
class ReducingSink final : public StoredSink {
 public:
  template <class... Arguments>
  ReducingSink(const BatchNormTerms& terms, const void* data, const Arguments&... arguments)
      : StoredSink(terms.dtype, const_cast<void*>(data), terms.channels), reduction_(arguments...) {}

  void write(int share, Pixels pixels, const float* values) override {
    StoredSink::write(share, pixels, values);
    reduction_.add(share, pixels);
  }
  void finish() override { reduction_.finish(); }

 private:
  Reduction reduction_;
};

/// Runs a reduction over tensors that are in memory.
template <class Reduction>
void reduce_stored(const BatchNormTerms& terms, Reduction reduction) {
  Chunks(terms.rows, terms.channels).for_each([&](int share, Pixels pixels) {
    reduction.add(share, pixels);
  });
  reduction.finish();
}

}  // namespace wick::kernels
