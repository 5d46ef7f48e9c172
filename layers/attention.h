#pragma once

#include <memory>

#include <wick/core/ops/attention.h>
#include <wick/layers/layers.h>

namespace wick::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool batch_first = false;  ///< Sequences are [N, L, E]. Otherwise they are [L, N, E].
};

/// As in PyTorch's module, and unlike in the function above, a boolean mask holds where a key is hidden.
struct AttentionMasks {
  Tensor key_padding_mask;  ///< [N, S]
  Tensor attn_mask;         ///< [L, S] or [N × heads, L, S]
  bool is_causal = false;
};

class MultiheadAttention final : public detail::Handle<MultiheadAttention, DropLayer> {
 public:
  MultiheadAttention(int features, int heads, const MultiheadAttentionOptions& options = {});
  MultiheadAttention(const MultiheadAttention& other);
  MultiheadAttention& operator=(const MultiheadAttention& other);

  /// A sequence attends to itself.
  Tensor forward(Tensor input) override;
  /// The output alone, as with PyTorch's `need_weights=False`.
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                const AttentionMasks& masks = {}) const;

  Tensor& in_proj_weight = parameter_slot("in_proj_weight");
  Tensor& in_proj_bias = parameter_slot("in_proj_bias");
  const std::shared_ptr<Linear> out_proj;  ///< To replace the layer, assign to `*out_proj`.

 private:
  Tensor attend_to_itself(Tensor input, const AttentionMasks& masks) const;
  /// The parts are the projected queries, keys and values.
  Tensor attend_projected(std::vector<Tensor> parts, const AttentionMasks& masks) const;

  int heads_;
  bool batch_first_;
};

}  // namespace wick::nn
