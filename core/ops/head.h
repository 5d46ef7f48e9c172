// The last layer of a model with very many classes, such as a language model's.
#pragma once

#include <wick/core/ops/losses.h>
#include <wick/core/tensor.h>

namespace wick::nn {

struct LinearLossOptions {
  Tensor bias;  ///< The layer's, if it has one.
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
  int64_t ignore_index = -100;
  /// How many rows' logits are in memory at a time. By default those take at most 128 MiB on the CPU, and
  /// 1 GiB on a GPU.
  int64_t chunk_rows = 0;
};

/// cross_entropy() of linear(), for an input [..., features], a weight [classes, features] and int64 labels
/// [...]. Only a chunk of rows has its logits in memory at a time.
///
/// A mean or a sum computes its gradients along with the loss, and backward only scales them, so use NoGrad
/// where none are needed. With Reduction::none, backward computes the logits again.
Tensor linear_cross_entropy(const Tensor& input, const Tensor& weight, const Tensor& labels,
                            const LinearLossOptions& options = {});

/// linear() without a bias, whose result is float32 even if its operands have 16 bits. GPT-2's logits lie
/// near -100, where bfloat16 would round them to halves.
Tensor linear_logits(const Tensor& input, const Tensor& weight);

}  // namespace wick::nn
