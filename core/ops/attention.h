#pragma once

#include <optional>

#include <wick/core/tensor.h>

namespace wick::nn {

struct AttentionOptions {
  /// It is broadcast to the scores. A floating one is added to them, and a boolean one holds where a query
  /// may see a key.
  Tensor attn_mask;
  double dropout_p = 0;
  bool is_causal = false;       ///< No query sees a later key.
  std::optional<double> scale;  ///< By default, one over the root of the queries' features.
  bool enable_gqa = false;      ///< Lets groups of the queries' heads share one head of keys and values.
};

/// softmax(query × keyᵀ × scale) × value, for queries [..., L, E], keys [..., S, E] and values [..., S, V].
/// A query that may see no key gives zeros. Memory is linear in the length, unless backward has create_graph.
/// Inputs whose features are dense are read where they lie, and the result has the queries' order in memory.
///
/// Scores are float32 whatever the dtype. A mask may be given together with `is_causal`, and a floating one
/// gets a gradient if it requires one. Both devices and any number of ranks drop the same weights.
///
/// On a GPU, cuDNN's fused kernels need sm_80, cuDNN 9.16, NVRTC, a 16-bit dtype, heads of up to 128 features
/// in steps of 8, strides in steps of 16 bytes, no dropout and no floating mask. Their backward also needs
/// `deterministic` to be off, and is compiled anew for each batch size and length. Everything else goes
/// through blocks of queries, which moves each score through memory several times.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace wick::nn
