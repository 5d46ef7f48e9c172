// Recurrent networks as functions of their weights.
#pragma once

#include <tuple>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::nn {

struct RecurrentOptions {
  int num_layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< Sequences are [N, L, features]. Otherwise they are [L, N, features].
  double dropout = 0;        ///< Between the layers.
  bool bidirectional = false;
};

/// What may come with the sequences.
struct RecurrentInputs {
  /// The initial states, [layers × directions, N, hidden], and zeros by default. Only an LSTM has `c`.
  Tensor h, c;
  /// int64 [N], each from 0 to L, in any order. What lies beyond a sequence's length is never used, its
  /// outputs there are zeros, and its final states are those of its own last step. That is what
  /// pack_padded_sequence gives.
  Tensor lengths;
};

/// The last layer's outputs, and the final `h` and `c`. The weights are those of the module, in its order.
/// One sequence, [L, features], may come without N.
std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, const std::vector<Tensor>& weights,
                                        const RecurrentOptions& options = {},
                                        const RecurrentInputs& more = {});
/// The outputs and the final `h`.
std::tuple<Tensor, Tensor> gru(const Tensor& input, const std::vector<Tensor>& weights,
                               const RecurrentOptions& options = {}, const RecurrentInputs& more = {});

}  // namespace wick::nn
