#pragma once

// The graph that autograd records.

#include <memory>
#include <vector>

#include <wick/core/autograd.h>

namespace wick {
class Arena;
}

namespace wick::autograd {

struct Replicas;
struct SplitMark;

/// What a leaf keeps of backward.
struct Leaf {
  TensorOptions options;  ///< The leaf's, and so its gradient's.
  Tensor gradient;        ///< In an arena, this slice stays, and is stale while `filled` is false.
  bool filled = false;
  bool frozen = false;  ///< Then it gets no gradient, even from operations that were recorded earlier.
  std::shared_ptr<Arena> arena;
  int64_t arena_offset = 0;
  std::vector<std::weak_ptr<std::function<void()>>> ready_hooks;
  std::weak_ptr<Replicas> replicas;  ///< Set while ranks average its gradient.
};

/// A recorded operation, or a leaf. It describes the tensor that it made, but doesn't hold it.
struct Node {
  Node(const char* operation, const Tensor& output);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  const char* name;
  uint64_t number;  ///< Later nodes have higher numbers.
  Shape shape;
  DType dtype;
  Device device;
  std::vector<GradientHook> hooks;
  /// Whether it is one of wick's own operations. Their backward can be differentiated, and writes only to its
  /// own memory, so that it may run beside work in the background.
  bool builtin = false;
  /// The tensor's gradient where retain_grad() has asked for it, or a leaf's with its own graph. The tensor
  /// owns it, since that graph leads back to this node.
  std::weak_ptr<Tensor> kept_gradient;
  bool communicates = false;  ///< Its backward waits for a collective.
  /// For the nodes that split_step.h describes.
  std::weak_ptr<SplitMark> split_mark;

  // An operation with several outputs has a node for each, whose one input is the operation's own node. That
  // node runs once they all have, with the gradients that they have left for it.
  int output_index = -1;  ///< In an output's node.
  int outputs = 0;        ///< In the operation's node: how many it has.

  BackwardOfOutputs backward;                 ///< Empty for a leaf, and once it has run.
  std::vector<std::shared_ptr<Node>> inputs;  ///< Null for those that want no gradient.
  std::unique_ptr<Leaf> leaf;

  /// Whether a backward has run it already.
  bool freed() const { return !leaf && inputs.empty(); }
};

/// Makes the node of an operation, which still lacks its backward, and gives it to the floating outputs.
Node& attach_node(const char* name, const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs);

/// A view of some values that has a node's place in the graph.
Tensor with_node(const Tensor& values, std::shared_ptr<Node> node);

/// The same values under a node of their own.
Tensor identity(const Tensor& tensor);

/// For a derivative under create_graph: gives the wanted inputs the gradients of `function`, which spells the
/// operation out in simpler ones. `values` are the inputs, from Saved's operator(); one that is undefined is
/// left to the caller.
void differentiate_spelled_out(const Tensor& gradient, Gradients& inputs, std::vector<Tensor> values,
                               const std::function<Tensor(const std::vector<Tensor>&)>& function);

/// A leaf's state, made on first use. Throws for a tensor that an operation made.
Leaf& leaf_of(const char* operation, const Tensor& tensor);

/// Whether the running node's input is a leaf, and this the memory of its gradient.
bool is_leaf_gradient(int input, const Tensor& target);

/// Takes away the sum that other uses have given the running node's input so far, if a kernel can add to it
/// in place: it is dense with these options, and nothing else sees it. The caller must give it back with
/// add(). With `may_be_shared` others may see it, so unless it is exclusive the kernel must write elsewhere.
Tensor take_gradient_so_far(int input, DType dtype, Layout layout, bool may_be_shared = false);

}  // namespace wick::autograd
