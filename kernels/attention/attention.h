#pragma once

// softmax(query × keyᵀ × scale + mask) × value, with scores in float32. Neither pass stores all the scores.

#include <cstdint>

#include <wick/kernels/dropout/dropout.h>
#include <wick/kernels/runtime/dtype.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// A tensor [batch, heads, length, features] in which the features are dense.
struct Heads {
  void* data;
  int64_t batch_stride, head_stride, row_stride;

  WICK_HOST_DEVICE int64_t offset(int64_t sample, int64_t head, int64_t row) const {
    return sample * batch_stride + head * head_stride + row * row_stride;
  }
};

/// A floating mask is added to the scores, and a boolean one holds where a query may see a key.
struct AttentionMask {
  const void* data = nullptr;  ///< Null if there is none.
  DType dtype = DType::boolean;
  /// Along the batch, the heads, the queries and the keys. Each size is that of the scores, or else it is 1
  /// and its stride is 0.
  int64_t sizes[4] = {1, 1, 1, 1}, strides[4] = {};

  WICK_HOST_DEVICE int64_t count() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }

  WICK_HOST_DEVICE int64_t offset(int64_t sample, int64_t head, int64_t query, int64_t key) const {
    return sample * strides[0] + head * strides[1] + query * strides[2] + key * strides[3];
  }

  /// The same place in a dense tensor of the mask's sizes.
  WICK_HOST_DEVICE int64_t dense_offset(int64_t sample, int64_t head, int64_t query, int64_t key) const {
    const int64_t matrix = (sizes[0] > 1 ? sample : 0) * sizes[1] + (sizes[1] > 1 ? head : 0);
    return (matrix * sizes[2] + (sizes[2] > 1 ? query : 0)) * sizes[3] + (sizes[3] > 1 ? key : 0);
  }
};

/// A query that may see no key gives zeros.
struct Attention {
  static constexpr const char* name = "attention";
  DType dtype;
  int64_t batch, heads;
  int64_t key_heads;  ///< Of keys and values. It divides `heads`, of which neighbours then share one.
  int64_t queries, keys;
  int64_t features, value_features;
  float scale;
  bool is_causal;  ///< No query sees a key with a higher number than its own.
  AttentionMask mask;
  /// It is for dense weights [batch, heads, queries, padded_keys()], so that no two rows share a draw.
  DropoutMask dropout;
  Heads query, key, value, output;
  float* statistics;  ///< Two floats for each query, for backward. Each device has its own form.

  WICK_HOST_DEVICE int64_t padded_keys() const { return round_up(keys, DropoutMask::kGroup); }
  WICK_HOST_DEVICE int64_t count_rows() const { return batch * heads * queries; }
  /// How many of the first keys the queries before `end` may see.
  WICK_HOST_DEVICE int64_t keys_seen(int64_t end) const { return is_causal && end < keys ? end : keys; }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// Computes the weights again, and overwrites all the gradients.
struct AttentionGradient {
  static constexpr const char* name = "attention_gradient";
  Attention forward;      ///< After it has run.
  Heads output_gradient;  ///< With the output's strides.
  Heads query_gradient, key_gradient, value_gradient;
  float* mask_gradient;  ///< Dense, with the mask's sizes, or null.

  /// Softmax ignores a term that all of a query's scores share, so a mask of one column has a gradient of 0.
  bool sums_mask_gradient() const { return mask_gradient != nullptr && forward.mask.sizes[3] > 1; }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
