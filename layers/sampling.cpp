#include <algorithm>

#include <wick/core/ops/functional.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/sampling.h>

namespace wick::nn {

Tensor sample_tokens(const Tensor& logits, const SamplingOptions& options) {
  check(logits.dim() == 2 && logits.size(1) > 0,
        "sample_tokens: the logits must be [rows, vocabulary], but are {}", logits.shape());
  check(options.temperature >= 0 && options.temperature <= 1e30 && options.top_k >= 0 && options.top_p >= 0 &&
            options.top_p <= 1,
        "sample_tokens: the temperature, {}, must lie from 0 to 1e30 and top_p, {}, from 0 to 1, and top_k, "
        "{}, "
        "can't be negative",
        options.temperature, options.top_p, options.top_k);
  if (options.temperature == 0) return logits.argmax(1);

  ValuesAndIndices kept{logits.detach().to(DType::float32)};
  if (options.top_k > 0 && options.top_k < logits.size(1)) {
    kept = kept.values.topk(options.top_k);
  } else if (options.top_p < 1) {
    kept = kept.values.sort(1, true);
  }
  // With the largest logit at 0, no temperature makes one overflow.
  Tensor weights =
      softmax((kept.values - kept.values.amax(1, true)) / std::max(options.temperature, 1e-30), 1);
  if (options.top_p < 1) {
    const Tensor before = weights.cumsum(1) - weights;
    weights = where(before.lt(options.top_p).logical_or(before.eq(0)), weights, 0);
  }
  const Tensor drawn = weights.multinomial(1);
  return (kept.indices.defined() ? kept.indices.gather(1, drawn) : drawn).squeeze(1);
}

}  // namespace wick::nn
