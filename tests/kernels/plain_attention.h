#pragma once

// Attention and its gradients as plain loops in double precision.

#include <array>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::test {

struct PlainAttention {
  /// All have four dimensions. Along a shorter one than the scores', neighbours share an element.
  Tensor query, key, value;
  Tensor terms;     ///< What is added to the scores.
  Tensor factors;   ///< What multiplies the weights.
  Tensor gradient;  ///< The output's.
  double scale;
  bool is_causal;

  /// The output, and the gradients of the queries, keys, values and terms. Last, how far each of the terms'
  /// gradients can move for each unit of relative error in the output, which a fused backward reads.
  std::array<std::vector<double>, 6> compute() const;
};

}  // namespace wick::test
