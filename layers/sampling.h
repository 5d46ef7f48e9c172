#pragma once

#include <cstdint>

#include <wick/core/tensor.h>

namespace wick::nn {

/// These apply in this order, as in transformers.
struct SamplingOptions {
  double temperature = 1;  ///< Divides the logits. With 0, the first likeliest token is taken.
  int64_t top_k = 0;       ///< Keeps only so many of the likeliest tokens. 0 keeps all.
  double top_p = 1;        ///< Keeps the fewest likeliest tokens whose probabilities add up to this.
};

/// Draws a token for each row of logits [rows, vocabulary], as int64 [rows]. manual_seed() decides the draws.
Tensor sample_tokens(const Tensor& logits, const SamplingOptions& options = {});

}  // namespace wick::nn
