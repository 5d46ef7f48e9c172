#pragma once

#include <optional>

#include <wick/core/formula.h>
#include <wick/core/graph/record.h>
#include <wick/core/ops/functional.h>
#include <wick/kernels/epilogue/epilogue.h>

namespace wick {

namespace ops {

/// dropout(max_pool(activation(input + bias))), with any of the steps left out. The second input is the bias.
/// With a pool, the activation is a clamp.
struct Epilogue {
  const char* name = "bias";
  Activation activation = Activation::none;
  double negative_slope = kNegativeSlope;
  std::optional<nn::Epilogue::MaxPool> pool;
  double dropout = 0;
  bool by_rows = false;  ///< Whether the bias runs along the last dimension even if there are four.

  kernels::DropoutMask mask = kernels::DropoutMask::with_probability(dropout);
  bool repeats_mask = false;  ///< Whether it is a derivative, which comes with the mask of its forward pass.

  // What compute() leaves for the derivative.
  kernels::Epilogue pass;
  Tensor point, bias, routes;
  bool follows_convolution = false;

  void list(Attributes& attributes);
  Tensor describe(const Tensors& inputs) const;
  bool may_wait(const Record& record) const;
  bool draws() const { return dropout != 0 && !repeats_mask; }
  void compute(Record& record);
  autograd::Backward derivative(const Record& record) const;
};

/// From a derivative: gives an input the sums of dense rows, in the background.
void write_bias_gradient(const Tensor& rows, int64_t channels, autograd::Gradients& inputs, int input);

/// A max-pool's derivative as operations: sends each element of the gradient where its route says.
Tensor unpool(const Tensor& gradient, const Tensor& routes, const kernels::Pooling& pool);

}  // namespace ops

/// An activation as a formula of its input and its negative slope. Its derivatives of every order follow from
/// this, and the kernels' own slopes are tested against them.
const Formula& activation_formula(Activation activation);

}  // namespace wick
