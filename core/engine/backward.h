#pragma once

#include <vector>

#include <wick/core/step_share.h>
#include <wick/core/tensor.h>

namespace wick::autograd {

struct PassOptions {
  /// If there are any, only these tensors get gradients, and only the nodes that lead to them run.
  std::vector<Tensor> inputs;
  /// Returns their gradients, instead of adding them to leaves. One that wasn't reached is undefined.
  bool returns_gradients = false;
  /// Gives leaves zeros, for a rank whose batch is empty and whose mean loss is therefore NaN.
  bool zero_gradients = false;
  bool retain_graph = false, create_graph = false;
  /// The batch's share, if the output's gradient has that as a factor.
  StepShare share;
};

/// Runs the graph behind `output`, given its gradient.
std::vector<Tensor> run_backward(const Tensor& output, const Tensor& gradient, const PassOptions& options);

/// Whether a backward is running on this thread.
bool in_backward();

}  // namespace wick::autograd
