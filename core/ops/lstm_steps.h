#pragma once

#include <wick/core/graph/record.h>

namespace wick::nn {

/// One direction of a float32 LSTM as one operation. Its inputs are the inputs' products [L, N, 4 × hidden],
/// the weight of the state, the initial h and c, and a mask [L, N, 1] of the steps that count, if not all do.
/// Its results are each step's h, and the final c.
struct LstmSteps {
  static constexpr const char* name = "lstm";
  bool reverse;
  /// The same in ordinary operations, for a second derivative.
  Tensors (*spelled_out)(const Tensors& inputs, bool reverse);

  Tensor gates;   ///< After their activations.
  Tensor states;  ///< [2, L + 1, N, hidden]: h and c between the steps.

  void list(Attributes& attributes) const { attributes("reverse", reverse); }
  static Tensors describe(const Tensors& inputs);
  void compute(const Record& record);
  autograd::BackwardOfOutputs derivative(const Record& record) const;

  /// One of the states before each step, or after it.
  Tensor state(int which, bool after) const {
    return after == reverse ? states[which].slice(0, 0, -1) : states[which].slice(0, 1);
  }
};

}  // namespace wick::nn
