#pragma once

#include <cmath>

#include <wick/kernels/activation/formulas.h>
#include <wick/kernels/batch_norm/batch_norm.h>
#include <wick/kernels/runtime/element.h>

namespace wick::kernels {

/// A channel's first value, from which its moments are measured. A running mean near 0 keeps the small
/// corrections that one near 10000 would round away.
WICK_HOST_DEVICE float origin(const BatchNormTerms& terms, int64_t channel) {
  if (terms.rows == 0) return 0;
  const auto first = [&]<class T>() { return convert<float>(static_cast<const T*>(terms.input)[channel]); };
  const float x = terms.dtype == DType::float32   ? first.operator()<float>()
                  : terms.dtype == DType::float16 ? first.operator()<Float16>()
                                                  : first.operator()<BFloat16>();
  if (terms.before == Activation::none) return x;
  const float bias = terms.input_bias == nullptr ? 0 : terms.input_bias[channel];
  return activation_at(terms.before, terms.negative_slope, x + bias).value;
}

/// Welford's step: takes one more value, which is `share` of all so far, into a mean and its squares.
WICK_HOST_DEVICE void observe(float value, float share, float& mean, float& squares) {
  const float distance = value - mean;
  mean += distance * share;
  squares += distance * (value - mean);
}

/// The moments of two sets of values together (Chan, Golub and LeVeque). Either may be empty.
struct MergeMoments {
  WICK_HOST_DEVICE Moments operator()(Moments a, Moments b) const {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const float count = a.count + b.count;
    const float distance = b.mean - a.mean;
    const float share = b.count / count;
    return {count, a.mean + distance * share, a.squares + b.squares + distance * distance * a.count * share};
  }
};

WICK_HOST_DEVICE float cancelled_bias(const RunningStatistics& running, int64_t channel) {
  return running.cancelled_bias == nullptr ? 0 : running.cancelled_bias[channel];
}

/// Turns the whole batch's moments for a channel into its statistics, and updates the running ones.
WICK_HOST_DEVICE void finalize_statistics(const BatchNormTerms& terms, const RunningStatistics& running,
                                          int64_t channel, Moments all) {
  terms.mean[channel] = all.mean;
  terms.inverse_deviation[channel] = 1 / sqrtf((all.count > 0 ? all.squares / all.count : 0) + running.eps);
  if (channel == 0) {
    *terms.count = all.count;
    if (all.count == 1) *running.fault = make_fault(Fault::single_batch_value);
    if (all.count != 1 && running.batches != nullptr) ++*running.batches;
  }
  if (all.count <= 1) return;
  const auto blend = [&](float* old, float value) {
    if (old != nullptr) old[channel] = (1 - running.momentum) * old[channel] + running.momentum * value;
  };
  blend(running.mean, all.mean + cancelled_bias(running, channel));
  blend(running.variance, all.squares / (all.count - 1));
}

WICK_HOST_DEVICE void finish(const BatchNormForward& op, int64_t channel, Moments own) {
  own.mean += origin(op.terms, channel);
  if (op.moments == nullptr) return finalize_statistics(op.terms, op.running, channel, own);
  op.moments[channel] = own;
}

WICK_HOST_DEVICE void finish(const FinalizeStatistics& op, int64_t channel) {
  if (op.ranks == 0) {
    op.terms.mean[channel] = op.running.mean[channel] - cancelled_bias(op.running, channel);
    op.terms.inverse_deviation[channel] = 1 / sqrtf(op.running.variance[channel] + op.running.eps);
    return;
  }
  Moments all{};
  for (int rank = 0; rank < op.ranks; ++rank)
    all = MergeMoments{}(all, op.moments[rank * op.terms.channels + channel]);
  finalize_statistics(op.terms, op.running, channel, all);
}

WICK_HOST_DEVICE float channel_scale(const BatchNormTerms& terms, int64_t channel) {
  return terms.inverse_deviation[channel] * (terms.weight == nullptr ? 1 : terms.weight[channel]);
}

WICK_HOST_DEVICE void finish(const BatchNormGradient& op, int64_t channel, GradientSums sums) {
  op.sums[channel] = sums;
  op.weight_gradient.put(channel, sums.weighted * op.terms.inverse_deviation[channel]);
  op.bias_gradient.put(channel, sums.plain);
  if (op.terms.before != Activation::none) return;
  // A bias that cancels has no gradient. With the running statistics, it moves the output as the input does.
  op.input_bias_gradient.put(channel, op.training ? 0 : sums.plain * channel_scale(op.terms, channel));
}

/// Where the map must put its sums of the input's gradient, since finish() can't work them out.
WICK_HOST_DEVICE ChannelTarget summed_bias_gradient(const BatchNormGradient& op) {
  return op.terms.before == Activation::none ? ChannelTarget{} : op.input_bias_gradient;
}

/// What a channel's statistics take from each gradient in training: `plain`, and `weighted` times the centred
/// input.
WICK_HOST_DEVICE GradientSums mean_gradients(const BatchNormGradient& op, int64_t channel) {
  if (!op.training) return {};
  const float count = *op.terms.count;
  const float inverse_deviation = op.terms.inverse_deviation[channel];
  const GradientSums sums = op.sums[channel];
  return {sums.plain / count, sums.weighted * inverse_deviation / count * inverse_deviation};
}

/// The formula for one channel. The mean isn't folded into the bias, where a large one would swallow its
/// digits.
template <class Before, class After = Before>
struct ChannelFormula {
  Before before;
  After after;
  float input_bias, mean;
  float scale;  ///< The inverse deviation times the weight.
  float bias;

  WICK_HOST_DEVICE float centred(float x) const { return before(x + input_bias) - mean; }
  WICK_HOST_DEVICE float affine(float x, float residual) const {
    return centred(x) * scale + bias + residual;
  }
  WICK_HOST_DEVICE float output(float x, float residual) const { return after(affine(x, residual)); }

  /// The gradient at the affine step, and so the residual's. Computing `after`'s input again is cheaper than
  /// reading the output.
  WICK_HOST_DEVICE float affine_gradient(float dy, float x, float residual) const {
    return after.chain(dy, affine(x, residual));
  }

  /// The running statistics don't depend on the batch, so with them not even a NaN in the input has a share.
  WICK_HOST_DEVICE float input_gradient(float at_affine, float x, GradientSums means, bool training) const {
    // Taken off alone, the same small mean would round the same way in every row, and add up in a bias's sum.
    const float own = training ? at_affine - (means.plain + centred(x) * means.weighted) : at_affine;
    return before.chain(own * scale, x + input_bias);
  }
};

}  // namespace wick::kernels
