// Runs a traced piece of a PyTorch model, and its backward, on tensors that belong to PyTorch.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <wick/kernels/runtime/constants.h>
#include <wick/python/src/backend_call.h>

namespace wick::python::aten {

class Recording;

/// Tensors whose memory nothing else shares, so that PyTorch may keep and change them, and their graph.
struct Results {
  Tensors tensors;
  std::shared_ptr<Recording> recording;  ///< Null if none of them has a gradient.
};

/// The graph that wick's autograd has recorded from some leaves to some results.
class Recording {
 public:
  /// Hands the tensors over. Each gets the given strides or, if those aren't dense, their order.
  static Results finish(Tensors leaves, Tensors tensors, const std::vector<Shape>& strides);

  /// For each result, whether it has a gradient.
  const std::vector<bool>& differentiable() const { return differentiable_; }
  /// For each leaf, whether backward will read its memory.
  std::vector<bool> reads() const;

  /// The leaves' gradients, given those of the results. Either may be undefined.
  Tensors backward(Tensors gradients, bool retain_graph);
  /// The same, but recorded. The new leaves are the old ones, followed by the gradients.
  Results record_backward(Tensors gradients, const std::vector<bool>& wanted);

 private:
  Tensors run_backward(Tensors gradients, bool retain_graph, bool create_graph);
  std::vector<Shape> leaves_strides() const;

  Tensors leaves_;
  std::vector<bool> differentiable_;
  /// wick's backward starts from one tensor. This one's node passes `gradients_` on to the results.
  Tensor root_;
  std::shared_ptr<Tensors> gradients_ = std::make_shared<Tensors>();
  bool is_shared_ = false;  ///< Whether another recording runs through these nodes, so that they must stay.
};

/// Weights that never change, and what kernels have packed of them.
struct FrozenWeights {
  explicit FrozenWeights(Tensors tensors);

  Tensors weights;
  Constants constants;
};

/// Its values are numbered: first the inputs, and then each step's results.
class Program {
 public:
  Program(size_t inputs, std::vector<Step> steps, std::vector<int> outputs, std::vector<Shape> strides);

  /// `wanted` tells which inputs need gradients. `seed` decides dropout's masks.
  Results run(Tensors inputs, const std::vector<bool>& wanted, int64_t seed, FrozenWeights* frozen) const;

 private:
  size_t inputs_;
  std::vector<Step> steps_;
  std::vector<int> outputs_;
  std::vector<Shape> strides_;              ///< Of the outputs.
  std::vector<std::vector<int>> released_;  ///< For each step, the values that no later one reads.
};

/// Throws the reason if wick can't run a step on values of these types. It computes nothing.
void check_step(const Step& step, const std::vector<TensorType>& values);

}  // namespace wick::python::aten
