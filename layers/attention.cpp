#include <cmath>

#include <wick/kernels/runtime/check.h>
#include <wick/layers/attention.h>
#include <wick/layers/init.h>

namespace wick::nn {
namespace {

/// One of the module's masks, as what is added to the scores.
Tensor as_penalty(const Tensor& mask) { return is_floating(mask.dtype()) ? mask : where(mask, -INFINITY, 0); }

/// Two of them as one, of which the first may be undefined. Boolean ones stay so, as cuDNN needs.
Tensor both_masks(const Tensor& first, const Tensor& second) {
  if (!first.defined()) return second;
  if (is_floating(first.dtype()) || is_floating(second.dtype()))
    return as_penalty(first) + as_penalty(second);
  return first.logical_or(second);
}

Linear output_projection(int features, int heads, bool bias) {
  check(features > 0 && heads > 0 && features % heads == 0,
        "MultiheadAttention: {} features can't form {} heads", features, heads);
  return {features, features, {.bias = bias}};
}

void check_sequences(const Tensor& batch) {
  check(batch.dim() == 3, "MultiheadAttention: a batch of sequences has three dimensions, but one is {}",
        batch.shape());
}

}  // namespace

MultiheadAttention::MultiheadAttention(int features, int heads, const MultiheadAttentionOptions& options)
    : Handle("MultiheadAttention", options.dropout),
      out_proj(register_module("out_proj", output_projection(features, heads, options.bias))),
      heads_(heads),
      batch_first_(options.batch_first) {
  in_proj_weight = init::xavier_uniform_(Tensor::empty({3L * features, features})).requires_grad_();
  if (!options.bias) return;
  in_proj_bias = Tensor::zeros({3L * features}).requires_grad_();
  out_proj->bias.detach().zero_();
}

MultiheadAttention::MultiheadAttention(const MultiheadAttention& other)
    : Handle(other),
      out_proj(std::static_pointer_cast<Linear>(children().front().module)),
      heads_(other.heads_),
      batch_first_(other.batch_first_) {}

MultiheadAttention& MultiheadAttention::operator=(const MultiheadAttention& other) {
  if (this != &other) Handle::operator=(other);
  return *this;
}

Tensor MultiheadAttention::forward(Tensor input) { return attend_to_itself(std::move(input), {}); }

Tensor MultiheadAttention::attend_to_itself(Tensor input, const AttentionMasks& masks) const {
  check_sequences(input);
  // One product makes all three. With no handle left to its input, a LayerNorm before it can fuse with it.
  input = linear(input, in_proj_weight, in_proj_bias);
  return attend_projected(input.chunk(3, -1), masks);
}

Tensor MultiheadAttention::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const AttentionMasks& masks) const {
  if (query.is(key) && key.is(value)) return attend_to_itself(query, masks);
  std::vector<Tensor> parts{query, key, value};
  for (const Tensor& part : parts) check_sequences(part);
  const std::vector<Tensor> weights = in_proj_weight.chunk(3);
  const std::vector<Tensor> biases = in_proj_bias.defined() ? in_proj_bias.chunk(3) : std::vector<Tensor>(3);
  for (int i = 0; i < 3; ++i) parts[i] = linear(parts[i], weights[i], biases[i]);
  return attend_projected(std::move(parts), masks);
}

Tensor MultiheadAttention::attend_projected(std::vector<Tensor> parts, const AttentionMasks& masks) const {
  const int64_t features = in_proj_weight.size(1);
  for (Tensor& part : parts) {
    part = part.view({part.size(0), part.size(1), heads_, features / heads_});
    part = batch_first_ ? part.transpose(1, 2) : part.permute({1, 2, 0, 3});
  }

  Tensor mask = masks.attn_mask;
  if (mask.defined() && mask.dim() == 3)
    mask = mask.view({parts[0].size(0), heads_, mask.size(1), mask.size(2)});
  if (masks.key_padding_mask.defined())
    mask = both_masks(mask, masks.key_padding_mask.unsqueeze(1).unsqueeze(1));
  if (mask.defined() && !is_floating(mask.dtype())) mask = mask.logical_not();
  // The heads are views of the projections, and the result lies as they do, so joining its heads copies
  // nothing.
  const Tensor mixed = scaled_dot_product_attention(
      parts[0], parts[1], parts[2],
      {.attn_mask = mask, .dropout_p = training() ? p : 0, .is_causal = masks.is_causal});
  return (*out_proj)((batch_first_ ? mixed.transpose(1, 2) : mixed.permute({2, 0, 1, 3})).flatten(2));
}

}  // namespace wick::nn
