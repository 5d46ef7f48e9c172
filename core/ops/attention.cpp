#include <algorithm>
#include <cmath>

#include <wick/core/ops/attention.h>
#include <wick/core/ops/functional.h>
#include <wick/core/ops/matmul.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {
namespace {

/// Repeats each head of keys or values, until there are as many as given.
Tensor shared_heads(const Tensor& heads, int64_t count) {
  check(heads.size(-3) > 0 && count % heads.size(-3) == 0,
        "attention: {} heads of queries can't share those of {}", count, heads.shape());
  Shape shape = heads.shape();
  shape.insert(shape.end() - 2, count / heads.size(-3));
  return heads.unsqueeze(-3).expand(shape).flatten(-4, -3);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  check(std::min({query.dim(), key.dim(), value.dim()}) >= (options.enable_gqa ? 3 : 2) &&
            query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2),
        "attention: the queries {}, keys {} and values {} must be [..., L, E], [..., S, E] and [..., S, V]",
        query.shape(), key.shape(), value.shape());
  const auto dense = [&](const Tensor& heads) {
    return (options.enable_gqa ? shared_heads(heads, query.size(-3)) : heads).contiguous();
  };
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  // Scores stay in float32. Float16 may be too small for them, and either 16-bit type too coarse for
  // exponents.
  const DType dtype = product_dtype("attention", query, key);
  Tensor scores =
      multiply_batches((query * scale).to(dtype), dense(key).to(dtype).transpose(-1, -2), DType::float32);
  if (options.is_causal)
    scores =
        scores +
        Tensor::full({query.size(-2), key.size(-2)}, -INFINITY, {scores.dtype(), scores.device()}).triu(1);

  Tensor weights;
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    scores = is_floating(mask.dtype()) ? scores + mask.to(scores.dtype()) : where(mask, scores, -INFINITY);
    const Tensor blind = scores.eq(-INFINITY).all(-1, true);
    weights = softmax(scores.masked_fill(blind, 0), -1).masked_fill(blind, 0);
  } else {
    weights = softmax(scores, -1);
  }
  if (options.dropout_p != 0) weights = dropout(weights.flatten(1), options.dropout_p).view(weights.shape());
  return matmul(weights.to(dtype), dense(value));
}

}  // namespace wick::nn
