#include <bit>
#include <cmath>

#include <wick/core/ops/device_check.h>
#include <wick/core/ops/elementwise.h>
#include <wick/kernels/runtime/check.h>

namespace wick {
namespace {

/// Each category waits for an exponential time, divided by its weight, and the first to come are drawn.
Tensor draw_distinct(const Tensor& weights, int64_t samples) {
  const auto speed = [](Input weight, Input u) {
    return log(weight) - log(-log1p(-minimum(u + 0x1p-25, 1 - 0x1p-24)));
  };
  const Tensor speeds = formula("multinomial", speed)(weights, Tensor::rand_like(weights));
  return samples == 1 ? speeds.argmax(1, true) : speeds.topk(samples).indices;
}

/// Bisects the running sums of the weights. Those are whole numbers, so that no rounding gives a weight of 0
/// a chance. They and the random numbers have 31 bits each, so that their products fit.
Tensor draw_with_replacement(const Tensor& weights, const Tensor& totals, int64_t samples) {
  constexpr int64_t range = int64_t{1} << 31;
  const int64_t last = weights.size(1) - 1;
  const auto share = [](Input weight, Input total) {
    return where((weight >= 0) * (weight / total <= 1) * (total > 0), round(weight / total * 0x1p31), 0);
  };
  const Tensor sums = formula("multinomial", share)(weights, totals).to(DType::int64).cumsum(1);
  const Tensor noise = Tensor::rand_like(Tensor::empty({weights.size(0), 2, samples}, weights.options()));
  const auto below = [&](int draw, double limit) { return (noise.select(1, draw) * limit).to(DType::int64); };
  const Tensor targets = (below(0, 0x1p24) * 128 + below(1, 128)) * sums.slice(1, last);
  const auto advance = [](Input place, Input sum, Input target, Input step, Input most, Input scale) {
    return minimum(place + step * (sum * scale <= target), most);
  };
  Tensor places = Tensor::zeros_like(targets);
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(last))); step > 0; step /= 2) {
    const Tensor probed = sums.gather(1, (places + (step - 1)).clamp_max(last));
    places = formula("multinomial", advance)(places, probed, targets, step, last, range);
  }
  return places;
}

}  // namespace

Tensor Tensor::multinomial(int64_t samples, bool replacement) const {
  check_floating("multinomial", *this);
  check((dim() == 1 || dim() == 2) && size(-1) > 0,
        "multinomial: the weights must be [categories] or [batch, categories], but are {}", shape());
  check(samples > 0 && (replacement || samples <= size(-1)),
        "multinomial: can't draw {} samples of {} categories{}", samples, size(-1),
        replacement ? "" : " without replacement");
  if (dim() == 1) return unsqueeze(0).multinomial(samples, replacement).squeeze(0);
  const Tensor weights = detach().to(DType::float32);
  const Tensor totals = weights.sum(1, true);
  const auto is_bad = [](Input least, Input total, Input possible, Input needed) {
    return 1 - (least >= 0) * (total < INFINITY) * (possible >= needed);
  };
  const bool is_single = replacement || samples == 1;
  const Tensor possible = is_single ? totals.gt(0) : weights.gt(0).sum(1, true);
  const Tensor bad =
      formula("multinomial", is_bad)(weights.amin(1, true), totals, possible, is_single ? 1 : samples);
  const Tensor drawn = replacement && samples > 1 ? draw_with_replacement(weights, totals, samples)
                                                  : draw_distinct(weights, samples);
  return call(CheckedOnDevice{"multinomial", Fault::bad_weights}, drawn, bad);
}

}  // namespace wick
