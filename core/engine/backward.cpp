// Backward: runs each recorded node once all its uses have, latest first.

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <wick/core/autocast.h>
#include <wick/core/engine/anomaly.h>
#include <wick/core/engine/background.h>
#include <wick/core/engine/backward.h>
#include <wick/core/engine/hooks.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/modes.h>
#include <wick/core/shape.h>
#include <wick/core/split_step.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick {
namespace autograd {
namespace {

/// Undoes broadcasting and promotion, so that a gradient is like the tensor that it belongs to.
Tensor fit(Tensor gradient, const Node& node, const char* source) {
  const int extra = gradient.dim() - static_cast<int>(node.shape.size());
  bool fits = extra >= 0;
  std::vector<int> summed;
  for (int dim = 0; fits && dim < gradient.dim(); ++dim) {
    if (dim >= extra && gradient.size(dim) == node.shape[dim - extra]) continue;
    fits = dim < extra || node.shape[dim - extra] == 1;
    summed.push_back(dim);
  }
  check(fits && gradient.device() == node.device, "{}: a gradient {} on {} doesn't fit its tensor, {} on {}",
        source, gradient.shape(), gradient.device(), node.shape, node.device);
  if (!summed.empty()) gradient = gradient.sum(summed).view(node.shape);
  if (gradient.dtype() != node.dtype) gradient = gradient.to(node.dtype);
  return gradient;
}

/// The memory of a leaf's gradient, which counts as filled from here on.
Gradients::Target claim(const Node& node) {
  Leaf& leaf = *node.leaf;
  if (!leaf.gradient.defined()) leaf.gradient = Tensor::empty(node.shape, leaf.options);
  join_background_writing(leaf.gradient);
  leaf.gradient.mark_changed();
  return {leaf.gradient, std::exchange(leaf.filled, true)};
}

class Pass final : public Gradients {
 public:
  explicit Pass(const PassOptions& options) : options_(options) {
    for (const Tensor& input : options.inputs) results_[TensorImpl::of(input).node.get()];
  }

  void run(const std::shared_ptr<Node>& root, const Tensor& gradient) {
    count_uses(*root);
    if (!is_needed(root.get())) return;
    pending_[root.get()].sum = fit(options_.create_graph ? gradient : gradient.detach(), *root, "backward");
    schedule(root);
    while (!ready_.empty()) run_node(*ready_.extract(ready_.begin()).mapped());
  }

  /// The gradient of one of the options' inputs, if they were to be returned.
  const Tensor& result(const Tensor& input) const { return results_.at(TensorImpl::of(input).node.get()); }

  bool wanted(int input) const override {
    check(input >= 0 && input < std::ssize(inputs_), "{}: there is no input {}; {} were recorded", name_,
          input, inputs_.size());
    return inputs_[input] != nullptr;
  }

  void add(int input, Tensor gradient) override {
    if (!wanted(input)) return;
    Tensor& sum = pending_[inputs_[input].get()].sum;
    gradient = fit(std::move(gradient), *inputs_[input], name_);
    check_gradient_is_finite(name_, input, gradient);
    if (!sum.defined()) {
      sum = std::move(gradient);
    } else if (options_.create_graph) {
      sum = sum + gradient;
    } else if (is_exclusive(sum)) {
      sum.add_(gradient);
    } else {
      sum = is_exclusive(gradient) ? gradient.add_(sum) : sum + gradient;
    }
  }

  Target target(int input, Layout layout) override {
    check(wanted(input), "{}: input {} wants no gradient", name_, input);
    const Node& node = *inputs_[input];
    // A hook must see this pass's gradient before it is added to the leaf's.
    if (node.leaf && node.hooks.empty() && writes_leaves_ && node.dtype == DType::float32 &&
        same_order(node.shape, node.leaf->options.layout, layout)) {
      pending_[&node].written = true;
      return claim(node);
    }
    return {
        staged_.emplace_back(input, Tensor::empty(node.shape, {DType::float32, node.device, layout})).second};
  }

  bool is_leaf_gradient(int input, const Tensor& target) const {
    return inputs_[input]->leaf && inputs_[input]->leaf->gradient.is(target);
  }

  Tensor take_gradient_so_far(int input, DType dtype, Layout layout, bool may_be_shared) {
    Tensor& sum = pending_[inputs_[input].get()].sum;
    const bool fits = !options_.create_graph && sum.defined() && (may_be_shared || is_exclusive(sum)) &&
                      sum.dtype() == dtype && sum.is_contiguous(layout);
    return fits ? std::exchange(sum, {}) : Tensor();
  }

  void after_urgent_collectives(int at_least, std::function<void()> start) {
    const int ahead = std::max(at_least, 1);
    postponed_.emplace_back(std::max(urgent_left_ - ahead, 0), std::move(start));
    start_postponed();
  }

  std::vector<std::function<void(bool)>> finishers;

 private:
  struct Pending {
    int uses = 0;                    ///< Nodes that have yet to pass their part on.
    Tensor sum;                      ///< The parts so far.
    bool written = false;            ///< Some went straight into the leaf.
    std::vector<Tensor> of_outputs;  ///< For an operation with several.
  };

  bool is_needed(const Node* node) const {
    if (node == nullptr || (node->leaf && node->leaf->frozen)) return false;
    return results_.empty() || needed_.contains(node);
  }

  void count_uses(const Node& root) {
    std::vector nodes{&root};
    // No node leads to one that is later than itself.
    uint64_t oldest = results_.empty() ? 0 : UINT64_MAX;
    for (const auto& [node, result] : results_) oldest = std::min(oldest, node->number);
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i]->number < oldest) continue;
      check(!nodes[i]->freed() || results_.contains(nodes[i]),
            "backward: the graph was freed, at {}, by an earlier backward; run forward again, or give that "
            "one retain_graph",
            nodes[i]->name);
      for (const auto& input : nodes[i]->inputs) {
        if (input && pending_[input.get()].uses++ == 0) nodes.push_back(input.get());
      }
    }
    // Whatever uses a needed node is needed too, so the needed nodes' counts stay right.
    if (!results_.empty()) {
      std::ranges::sort(nodes, {}, &Node::number);
      for (const Node* node : nodes) {
        if (results_.contains(node) || leads_further(*node)) needed_.insert(node);
      }
    }
    for (const Node* node : nodes) urgent_left_ += node->communicates && leads_further(*node) ? 1 : 0;
    for (const Node* node : nodes) announce_to_replicas(*node);
  }

  void announce_to_replicas(const Node& node) const {
    if (!node.leaf || options_.returns_gradients || !is_needed(&node)) return;
    const std::shared_ptr<Replicas> replicas = node.leaf->replicas.lock();
    if (replicas && replicas->before_backward) replicas->before_backward();
  }

  bool leads_further(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](const auto& input) { return is_needed(input.get()); });
  }

  /// Ends the wait for a node's gradient, and shows it to the hooks.
  Pending collect(const Node& node) {
    Pending pending = std::move(pending_.extract(&node).mapped());
    for (size_t i = 0; pending.sum.defined() && i < node.hooks.size(); ++i) {
      note_host_work("runs a hook");
      join_background();  // A hook may look at any gradient.
      if (Tensor replaced = node.hooks[i](pending.sum); replaced.defined())
        pending.sum = fit(replaced, node, "a hook");
    }
    if (options_.returns_gradients && results_.contains(&node)) results_[&node] = pending.sum;
    const auto kept = node.leaf || options_.returns_gradients ? nullptr : node.kept_gradient.lock();
    if (kept && pending.sum.defined()) *kept = kept->defined() ? *kept + pending.sum : pending.sum.clone();
    return pending;
  }

  void run_node(Node& node) {
    Pending pending = collect(node);
    if (!leads_further(node)) return;
    check(node.builtin || !options_.create_graph,
          "backward: {} has no second derivative, which create_graph needs; write it with wick's operations",
          node.name);
    if (!node.builtin) join_background();
    name_ = node.name;
    inputs_ = options_.retain_graph ? node.inputs : std::exchange(node.inputs, {});
    for (auto& input : inputs_) {
      if (!is_needed(input.get())) input = nullptr;
    }
    if (node.output_index >= 0) {
      std::vector<Tensor>& gradients = pending_[inputs_[0].get()].of_outputs;
      gradients.resize(inputs_[0]->outputs);
      gradients[node.output_index] = std::move(pending.sum);
    } else {
      if (node.outputs == 1) pending.of_outputs.push_back(std::move(pending.sum));
      const BackwardOfOutputs freed = options_.retain_graph ? nullptr : std::exchange(node.backward, nullptr);
      for (const auto& input :
           inputs_) {  // Another thread may have yet to read a gradient that this will change.
        if (input && input->leaf && input->leaf->gradient.defined())
          finish_work_on(storage_of(input->leaf->gradient), false);
      }
      std::optional<KernelScope> scope;
      if (node.builtin) scope.emplace(options_.create_graph);
      if (std::ranges::any_of(pending.of_outputs, &Tensor::defined))
        (freed ? freed : node.backward)(std::move(pending.of_outputs), *this);
    }
    for (auto& [input, staged] : std::exchange(staged_, {})) add(input, std::move(staged));
    if (node.communicates) --urgent_left_;
    start_postponed();

    for (const auto& input : inputs_) {
      if (input && --pending_[input.get()].uses == 0) schedule(input);
    }
  }

  void start_postponed() {
    while (!postponed_.empty() && postponed_.front().first >= urgent_left_) {
      const std::function<void()> start = std::move(postponed_.front().second);
      postponed_.pop_front();
      start();
    }
  }

  /// A leaf doesn't wait its turn, since an all-reduce may be waiting for it.
  void schedule(const std::shared_ptr<Node>& node) {
    if (node->leaf) {
      finish_leaf(*node);
    } else {
      ready_.emplace(node->number, node);
    }
  }

  void finish_leaf(const Node& node) {
    Pending pending = collect(node);
    if (options_.returns_gradients) return;
    if (pending.sum.defined()) {
      if (options_.zero_gradients) pending.sum = Tensor::zeros({}, {node.dtype, node.device});
      const auto [gradient, accumulate] = claim(node);
      if (const auto kept = pending.sum.requires_grad() ? node.kept_gradient.lock() : nullptr)
        *kept = with_node(gradient,
                          TensorImpl::of(kept->defined() ? *kept + pending.sum : identity(pending.sum)).node);
      const KernelScope scope;
      accumulate ? gradient.add_(pending.sum) : gradient.copy_(pending.sum);
    } else if (!pending.written) {
      return;
    }
    for (const auto& hook : std::vector(node.leaf->ready_hooks)) {
      if (const auto ready = hook.lock()) (*ready)();
    }
  }

  const PassOptions& options_;
  /// Whether kernels may write straight into leaves' gradients, where nothing can look at them first.
  bool writes_leaves_ = !options_.returns_gradients && !options_.zero_gradients && !detecting_anomalies();
  std::unordered_map<const Node*, Tensor> results_;  ///< Has an entry for each of the options' inputs.
  std::unordered_set<const Node*> needed_;           ///< Those nodes, and all that lead to them.
  std::unordered_map<const Node*, Pending> pending_;
  std::map<uint64_t, std::shared_ptr<Node>, std::greater<>> ready_;
  int urgent_left_ = 0;  ///< The nodes yet to run whose backward waits for a collective.
  /// Each starts once only so many of those are left, and all before it have started.
  std::deque<std::pair<int, std::function<void()>>> postponed_;

  // The node that is running.
  const char* name_ = "backward";
  std::vector<std::shared_ptr<Node>> inputs_;
  std::vector<std::pair<int, Tensor>> staged_;
};

Pass*& running_pass() { return context().state<Pass*>(); }

}  // namespace

void after_backward(std::function<void(bool)> finish) {
  check(running_pass() != nullptr, "after_backward: no backward is running on this thread");
  running_pass()->finishers.push_back(std::move(finish));
}

void after_urgent_collectives(int at_least, std::function<void()> start) {
  running_pass()->after_urgent_collectives(at_least, std::move(start));
}

bool is_leaf_gradient(int input, const Tensor& target) {
  return running_pass()->is_leaf_gradient(input, target);
}

Tensor take_gradient_so_far(int input, DType dtype, Layout layout, bool may_be_shared) {
  return running_pass()->take_gradient_so_far(input, dtype, layout, may_be_shared);
}

bool in_backward() { return running_pass() != nullptr; }

std::vector<Tensor> run_backward(const Tensor& output, const Tensor& gradient, const PassOptions& options) {
  check(!thread_modes.traces,
        "backward: a function that is traced can't run it; call it on the graph's results");
  check(output.requires_grad(), "backward: the tensor {} doesn't depend on any that requires a gradient",
        output.shape());
  check(gradient.shape() == output.shape(), "backward: the gradient {} must have its tensor's shape, {}",
        gradient.shape(), output.shape());
  finish_deferred_work();
  const std::shared_ptr<Node> root = TensorImpl::of(output).node;
  finish_work_on(storage_of(gradient), true);
  const ModeScope modes;
  thread_modes.records_gradients = options.create_graph;
  thread_modes.defers = false;  // Fused operations have fused derivatives already.
  const Autocast no_autocast(DType::float32);
  const SplitBackward split(output, options);
  Pass pass(options);
  Pass* outer = std::exchange(running_pass(), &pass);
  size_t finished = 0;
  try {
    pass.run(root, gradient);
    join_background();
    while (finished < pass.finishers.size()) std::exchange(pass.finishers[finished++], nullptr)(true);
  } catch (...) {
    running_pass() = outer;
    try {
      join_background();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): backward's own error is the cause.
    }
    while (finished < pass.finishers.size()) pass.finishers[finished++](false);
    throw;
  }
  running_pass() = outer;

  std::vector<Tensor> gradients;
  for (size_t i = 0; options.returns_gradients && i < options.inputs.size(); ++i)
    gradients.push_back(pass.result(options.inputs[i]));
  return gradients;
}

std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                         const GradOptions& options) {
  check(!inputs.empty(), "grad: there are no inputs");
  check(output.requires_grad() || grad_enabled(),
        "grad: the output wasn't recorded, and recording is off, as it is in an evaluation; compute it under "
        "an "
        "EnableGrad");
  for (size_t i = 0; i < inputs.size(); ++i)
    check(inputs[i].requires_grad(), "grad: input {}, of shape {}, doesn't require a gradient", i,
          inputs[i].shape());
  check(options.gradient.defined() || output.numel() == 1,
        "grad: the output {} has more than one element, so it needs a gradient of its own", output.shape());
  std::vector<Tensor> gradients = run_backward(
      output, options.gradient.defined() ? options.gradient : Tensor::ones(output.shape(), output.options()),
      {.inputs = inputs,
       .returns_gradients = true,
       .retain_graph = options.retain_graph.value_or(options.create_graph),
       .create_graph = options.create_graph});
  for (size_t i = 0; i < inputs.size(); ++i) {
    check(gradients[i].defined() || options.allow_unused,
          "grad: the output doesn't depend on input {}, of shape {}; set allow_unused if that is meant", i,
          inputs[i].shape());
    // Two inputs of a sum share one gradient, and the gradient of a reduction repeats one element.
    if (gradients[i].defined() && !is_exclusive(gradients[i])) gradients[i] = gradients[i].clone();
  }
  return gradients;
}

void differentiate_spelled_out(const Tensor& gradient, Gradients& inputs, std::vector<Tensor> values,
                               const std::function<Tensor(const std::vector<Tensor>&)>& function) {
  // With nodes of their own, the inputs end the inner backward even if one leads to another.
  std::vector<int> numbers;
  std::vector<Tensor> wanted;
  for (int input = 0; input < std::ssize(values); ++input) {
    if (!values[input].defined() || !inputs.wanted(input)) continue;
    numbers.push_back(input);
    wanted.push_back(values[input] = identity(values[input]));
  }
  if (wanted.empty()) return;
  const std::vector<Tensor> gradients =
      grad(function(values), wanted, {.gradient = gradient, .create_graph = true});
  for (size_t i = 0; i < numbers.size(); ++i) inputs.add(numbers[i], gradients[i]);
}

}  // namespace autograd

void Tensor::backward(double weight) const {
  check(numel() == 1, "backward: the tensor {} has more than one element, so it needs a gradient of its own",
        shape());
  backward(full(shape(), weight, options()));
}

void Tensor::backward(const Tensor& gradient) const { autograd::run_backward(*this, gradient, {}); }

void Tensor::backward(const BackwardOptions& options) const {
  check(options.gradient.defined() || numel() == 1,
        "backward: the tensor {} has more than one element, so it needs a gradient of its own", shape());
  autograd::run_backward(*this,
                         options.gradient.defined() ? options.gradient : ones(shape(), this->options()),
                         {.retain_graph = options.retain_graph.value_or(options.create_graph),
                          .create_graph = options.create_graph});
}

}  // namespace wick
