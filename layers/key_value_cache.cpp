#include <wick/core/autograd.h>
#include <wick/core/ops/attention.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/key_value_cache.h>

namespace wick::nn {
namespace {

/// Writes places after the first `length`, and returns all of them. The room doubles when it runs out.
Tensor append_places(Tensor& kept, int64_t length, const Tensor& added) {
  const int64_t end = length + added.size(2);
  if (kept.defined()) {
    check(added.size(0) == kept.size(0) && added.size(1) == kept.size(1) && added.size(3) == kept.size(3),
          "KeyValueCache: {} can't follow {}", added.shape(), kept.slice(2, 0, length).shape());
  }
  if (!kept.defined() || end > kept.size(2)) {
    const Tensor larger = Tensor::empty({added.size(0), added.size(1), 2 * end, added.size(3)},
                                        {added.dtype(), added.device()});
    if (length > 0) larger.slice(2, 0, length).copy_(kept.slice(2, 0, length));
    kept = larger;
  }
  kept.slice(2, length, end).copy_(added);
  return kept.slice(2, 0, end);
}

}  // namespace

Tensor KeyValueCache::attend(const Tensor& query, const Tensor& key, const Tensor& value) {
  for (const Tensor& heads : {query, key, value}) {
    check(heads.dim() == 4 && heads.size(2) == query.size(2),
          "KeyValueCache: the queries {}, keys {} and values {} must be [batch, heads, length, features]",
          query.shape(), key.shape(), value.shape());
  }
  check(!autograd::recording({key, value}), "KeyValueCache: it keeps no gradients, so use it under NoGrad");
  const Tensor keys = append_places(keys_, length_, key);
  const Tensor values = append_places(values_, length_, value);
  AttentionOptions options{.is_causal = length_ == 0, .enable_gqa = true};
  if (length_ > 0 && query.size(2) > 1)
    options.attn_mask =
        Tensor::ones({query.size(2), keys.size(2)}, {DType::boolean, query.device()}).tril(length_);
  Tensor mixed = scaled_dot_product_attention(query, keys, values, options);
  length_ = keys.size(2);
  return mixed;
}

}  // namespace wick::nn
