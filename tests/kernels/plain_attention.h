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

  /// The output, and the gradients of the queries, keys, values and terms.
  std::array<std::vector<double>, 5> compute() const;
};

}  // namespace wick::test
