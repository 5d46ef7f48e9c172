// A checkpointed function runs as usual, while its records are written down as a graph. Its nodes are then
// dropped, and one node that runs the graph again takes their place.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include <wick/core/checkpoint.h>
#include <wick/core/engine/backward.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/graph_body.h>
#include <wick/core/graph/modes.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick::autograd {
namespace {

/// Unlike a tracer, it holds no result, so those are fused and freed as ever. Any tensor that it couldn't
/// make again becomes a weight, with the values and the node that it has at that moment.
class Tape final : public RecordListener {
 public:
  void add(const Record& record) override {
    if (outer_ != nullptr) outer_->add(record);
    const Tensors& inputs = record.inputs;
    bool is_repeated = !record.outputs.empty();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined() || !record.operation->changes(i)) continue;
      if (find(inputs[i]) >= 0) {
        is_repeated = true;
      } else {
        lost_.insert(storage_of(inputs[i]).number);
      }
    }
    // A view of a weight is a weight too. A mean's mark must be where a split step can find it.
    if (is_view(record) && (find(inputs[0]) < 0 || record.outputs[0].dim() == 0)) is_repeated = false;
    if (!is_repeated) return;
    GraphStep step{.operation = record.operation->clone(), .with_gradients = record.with_gradients};
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_weight = inputs[i].defined() && find(inputs[i]) < 0;
      step.inputs.push_back(is_weight ? add_weight(inputs[i]) : find(inputs[i]));
      if (is_weight && record.operation->changes(i)) changed.push_back(step.inputs.back());
    }
    for (const Tensor& output : record.outputs) {
      results_[TensorImpl::shared(output).get()] = {TensorImpl::shared(output), std::ssize(graph.values)};
      step.outputs.push_back(static_cast<int>(graph.values.size()));
      graph.values.emplace_back();
    }
    graph.steps.push_back(std::move(step));
  }

  void add_host_work(const char* what) override {
    if (outer_ != nullptr) outer_->add_host_work(what);
  }
  void add_own_function() override {
    if (outer_ != nullptr) outer_->add_own_function();
  }

  /// The number of a tensor that the graph makes, or -1.
  int find(const Tensor& tensor) const {
    const auto found = results_.find(TensorImpl::shared(tensor).get());
    if (found == results_.end() || storage_of(tensor).exposed || lost_.contains(storage_of(tensor).number))
      return -1;
    const auto& node = TensorImpl::shared(tensor)->node;
    return node && node->leaf ? -1 : found->second.second;
  }

  bool fuses = thread_modes.fuses;
  GraphBody graph;
  std::vector<int> learned,
      changed;  ///< The weights that require a gradient, and those that a step writes to.

 private:
  int add_weight(const Tensor& tensor) {
    const std::shared_ptr<Node> node = tensor.requires_grad() ? TensorImpl::of(tensor).node : nullptr;
    finish_work_on(storage_of(tensor), true);
    const KernelScope unseen;
    const auto number = static_cast<int>(graph.values.size());
    graph.values.push_back({.weight = with_node(borrow(tensor), node)});
    if (node) learned.push_back(number);
    return number;
  }

  RecordListener* outer_ = thread_modes.listener;
  /// The weak pointers keep other tensors from getting these addresses.
  std::unordered_map<const TensorImpl*, std::pair<std::weak_ptr<TensorImpl>, int>> results_;
  std::unordered_set<uint64_t> lost_;  ///< Storages with a change that the graph doesn't have.
};

/// A scalar whose backward gives each tensor its gradient.
Tensor joint_root(const Tensors& tensors, Tensors gradients) {
  const Tensor root = Tensor::empty({});
  Node& node = attach_node("checkpoint", {root}, tensors);
  node.builtin = true;
  node.backward = [gradients = std::move(gradients)](const Tensors& /*own*/, Gradients& inputs) {
    for (int i = 0; i < std::ssize(gradients); ++i) {
      if (gradients[i].defined()) inputs.add(i, gradients[i]);
    }
  };
  return root;
}

void run_again(const Tape& tape, Tensors gradients, Gradients& inputs) {
  const bool create_graph = grad_enabled();
  const ModeScope modes;
  thread_modes = {.fuses = tape.fuses};
  auto graph = std::make_shared<GraphBody>(tape.graph);
  for (const int number : tape.changed) graph->values[number].weight = graph->values[number].weight.clone();
  PassOptions options{.returns_gradients = true, .retain_graph = create_graph, .create_graph = create_graph};
  std::vector<int> places;
  for (int input = 0; input < std::ssize(tape.learned); ++input) {
    Tensor& weight = graph->values[tape.learned[input]].weight;
    weight = inputs.wanted(input) ? identity(weight) : weight.detach();
    if (!inputs.wanted(input)) continue;
    options.inputs.push_back(weight);
    places.push_back(input);
  }
  const Tensor root = joint_root(Graph(graph).run({}), std::move(gradients));
  Tensors found = run_backward(root, root.detach(), options);
  thread_modes = {.records_gradients = create_graph, .defers = false, .in_kernel = true};
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i].defined()) inputs.add(places[i], std::move(found[i]));
  }
}

}  // namespace

Tensors detail::run_checkpointed(const std::function<Tensors()>& function) {
  if (!grad_enabled() || thread_modes.traces) return function();
  const auto tape = std::make_shared<Tape>();
  const uint64_t hooks_before = unrecorded_changes;
  Tensors results;
  {
    const ModeScope modes;
    thread_modes.listener = tape.get();
    results = function();
  }
  finish_deferred_work();
  if (unrecorded_changes != hooks_before) return results;
  Tensors outputs;
  for (Tensor& result : results) {
    if (tape->find(result) < 0 || !result.requires_grad()) continue;
    tape->graph.outputs.push_back(tape->find(result));
    outputs.push_back(result = alias_of(result));
  }
  if (outputs.empty()) return results;
  Tensors weights;
  for (const int number : tape->learned) weights.push_back(tape->graph.values[number].weight);
  Node& node = attach_node("checkpoint", outputs, weights);
  node.builtin = true;
  node.backward = [tape](Tensors gradients, Gradients& inputs) {
    run_again(*tape, std::move(gradients), inputs);
  };
  return results;
}

}  // namespace wick::autograd
