#include <algorithm>

#include <wick/core/engine/backward.h>
#include <wick/core/split_step.h>
#include <wick/core/step_share.h>
#include <wick/kernels/runtime/check.h>

namespace wick {

Operand::Operand(const StepShare& share) : number(share) {}

void Tensor::backward(const StepShare& share) const {
  if (!share.part() || numel() != 1) return backward(static_cast<double>(share));
  autograd::run_backward(*this, full(shape(), share, options()), {.share = share});
}

Tensor StepShare::weigh(const Tensor& loss) const { return autograd::mark_share(loss * weight_, part_); }

StepShare StepDivider::next(const Sizes& sizes) {
  const auto [ranks, samples, batch_samples, step_samples] = sizes;
  check(ranks > 0 && step_samples > 0 && samples >= 0 && samples <= batch_samples &&
            batch_samples <= step_samples,
        "a step of {} samples can't hold a batch of {} on {} ranks, of which one has {}", step_samples,
        batch_samples, ranks, samples);
  if (samples_left_ == 0 || step_samples != step_samples_) {
    samples_left_ = step_samples_ = step_samples;
    step_ = batch_samples < step_samples ? std::make_shared<autograd::StepCounts>() : nullptr;
  }
  autograd::BatchPart part{.ranks = ranks, .samples = samples, .step = step_};
  skip(batch_samples);
  part.ends_step = samples_left_ == 0;
  const double weight = static_cast<double>(ranks * samples) / static_cast<double>(step_samples);
  if (ranks == 1 && !part.step) return weight;
  return {weight, std::make_shared<autograd::BatchPart>(std::move(part))};
}

void StepDivider::skip(int64_t batch_samples) {
  samples_left_ = std::max<int64_t>(samples_left_ - batch_samples, 0);
  if (samples_left_ == 0) step_ = nullptr;
}

Tensor mean_over(const Tensor& sum, const Tensor& count) {
  check(sum.numel() == 1 && count.numel() == 1,
        "mean_over: the sum and the count must each be one number, but are {} and {}", sum.shape(),
        count.shape());
  return autograd::mark_counted_mean("mean_over", sum / where(count.eq(0), 1, count), count);
}

}  // namespace wick
