// Recording the graph. backward.cpp runs it.

#include <algorithm>
#include <atomic>
#include <utility>

#include <wick/core/engine/anomaly.h>
#include <wick/core/engine/hooks.h>
#include <wick/core/engine/mean_log.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/modes.h>
#include <wick/core/graph/record.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>

namespace wick {
namespace {

bool wants_gradient(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

uint64_t next_node_number() {
  // Shared, since a graph may be begun on one thread and go on in another.
  static std::atomic<uint64_t> count;
  return count.fetch_add(1, std::memory_order_relaxed);
}

/// An arena's slice is about to be overwritten. Any other handles to it, and its views, move to a copy.
void give_holders_a_copy(Tensor& slice) {
  const std::shared_ptr<Storage>& storage = TensorImpl::of(slice).storage;
  if (is_only_owner(TensorImpl::shared(slice)) && is_only_owner(storage)) return;
  const Tensor copy = slice.detach().clone();
  Tensor same_place = Tensor::wrap(slice.data(), slice.shape(), slice.options(), storage->owner);
  storage->data = copy.data();
  storage->owner = TensorImpl::of(copy).storage;
  slice = std::move(same_place);
}

/// What a graph holds in place of a function with a backward of its own. That is a closure, which knows only
/// the tensors of the trace.
struct OwnFunction {
  const char* name;

  static Tensor describe(const Tensors& inputs) { return alias_of(inputs[0]); }
  autograd::Backward derivative(const Record& /*record*/) const {
    return [name = name](const Tensor& /*gradient*/, autograd::Gradients& /*inputs*/) {
      fail("{} has a backward of its own, which a traced graph can't hold; write it with wick's operations",
           name);
    };
  }
};

}  // namespace

bool grad_enabled() { return thread_modes.records_gradients; }

NoGrad::NoGrad() : was_enabled_(std::exchange(thread_modes.records_gradients, false)) {}
NoGrad::~NoGrad() { thread_modes.records_gradients = was_enabled_; }

EnableGrad::EnableGrad() : was_enabled_(std::exchange(thread_modes.records_gradients, true)) {}
EnableGrad::~EnableGrad() { thread_modes.records_gradients = was_enabled_; }

namespace autograd {

Node::Node(const char* operation, const Tensor& output)
    : name(operation),
      number(next_node_number()),
      shape(output.shape()),
      dtype(output.dtype()),
      device(output.device()) {}

// A long chain would overflow the stack if each node destroyed the one before it. So nodes hand what they
// hold to the outermost destructor, which works through it in a loop.
Node::~Node() {
  using Remains = std::pair<BackwardOfOutputs, std::vector<std::shared_ptr<Node>>>;
  thread_local std::vector<Remains>* outermost = nullptr;
  if (!backward && inputs.empty()) return;
  std::vector<Remains> remains;
  if (outermost == nullptr) outermost = &remains;
  outermost->emplace_back(std::move(backward), std::move(inputs));
  if (outermost != &remains) return;
  while (!remains.empty()) {
    const Remains last = std::move(remains.back());
    remains.pop_back();
  }
  outermost = nullptr;
}

Leaf& leaf_of(const char* operation, const Tensor& tensor) {
  check(tensor.is_leaf(), "{}: the tensor {} is the result of an operation, not a leaf; detach() it first",
        operation, tensor.shape());
  check(!thread_modes.traces, "{}: a function that is traced can't make or change leaves; do that outside it",
        operation);
  std::shared_ptr<Node>& node = TensorImpl::of(tensor).node;
  if (!node) {
    TensorImpl::of(tensor).base = nullptr;
    node = std::make_shared<Node>("leaf", tensor);
    node->leaf = std::make_unique<Leaf>(Leaf{.options = tensor.options()});
    node->kept_gradient = TensorImpl::of(tensor).kept_gradient = std::make_shared<Tensor>();
  }
  return *node->leaf;
}

bool recording(const std::vector<Tensor>& inputs) {
  return std::ranges::any_of(inputs, wants_gradient) && (grad_enabled() || MeanLog::follows(inputs));
}

Node& attach_node(const char* name, const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs) {
  const auto operation = std::make_shared<Node>(name, outputs[0]);
  operation->outputs = static_cast<int>(outputs.size());
  operation->inputs.reserve(inputs.size());
  for (const Tensor& input : inputs)
    operation->inputs.push_back(wants_gradient(input) ? TensorImpl::of(input).node : nullptr);
  for (int index = 0; index < operation->outputs; ++index) {
    const Tensor& output = outputs[index];
    if (!is_floating(output.dtype())) continue;
    TensorImpl& recorded = TensorImpl::of(output);
    if (!recorded.requires_grad) recorded.requires_grad = true;  // Another thread may be reading it.
    recorded.node = operation;
    if (operation->outputs == 1) continue;
    recorded.node = std::make_shared<Node>(name, output);
    recorded.node->output_index = index;
    recorded.node->inputs = {operation};
    recorded.node->builtin = true;
  }
  return *operation;
}

Tensor with_node(const Tensor& values, std::shared_ptr<Node> node) {
  Tensor view = alias_of(values);
  TensorImpl::of(view).requires_grad = node != nullptr;
  TensorImpl::of(view).node = std::move(node);
  return view;
}

Tensor identity(const Tensor& tensor) { return tensor.expand(tensor.shape()); }

BackwardOfOutputs of_one_output(Backward backward) {
  return [backward = std::move(backward)](std::vector<Tensor> gradients, Gradients& inputs) {
    backward(std::move(gradients[0]), inputs);
  };
}

std::vector<Tensor> record_outputs(const char* name, std::vector<Tensor> outputs,
                                   const std::vector<Tensor>& inputs, BackwardOfOutputs backward) {
  check(!outputs.empty(), "{}: there is no output to record", name);
  if (thread_modes.listener != nullptr) thread_modes.listener->add_own_function();
  if (thread_modes.traces) {
    for (Tensor& output : outputs) {
      Tensors operands{output};
      operands.insert(operands.end(), inputs.begin(), inputs.end());
      output = issue(OwnFunction{name}, operands)[0];
    }
    return outputs;
  }
  for (const Tensor& output : outputs) check_result_is_finite(name, output, inputs);
  if (!recording(inputs)) return outputs;
  check(std::ranges::any_of(outputs, is_floating, &Tensor::dtype),
        "{}: only a floating result can have a gradient, but this is {}", name, outputs[0].dtype());
  for (Tensor& output : outputs) output = alias_of(output);
  attach_node(name, outputs, inputs).backward = std::move(backward);
  return outputs;
}

Tensor record(const char* name, Tensor output, const std::vector<Tensor>& inputs, Backward backward) {
  return record_outputs(name, {std::move(output)}, inputs, of_one_output(std::move(backward)))[0];
}

Saved::Saved(const Tensor& tensor, const Tensor& values) {
  if (!tensor.defined()) return;
  tensor_ = alias_of(values);
  version_ = storage_of(values).version;
  if (tensor.requires_grad()) node_ = TensorImpl::of(tensor).node;
}

Tensor Saved::operator()() const {
  return grad_enabled() && tensor_.defined() ? with_node(**this, node_.lock()) : **this;
}

const Tensor& Saved::operator*() const {
  if (tensor_.defined() && TensorImpl::of(tensor_).storage->version != version_) {
    fail("backward: the tensor {}, which the gradient needs, was changed in place after it was used",
         tensor_.shape());
  }
  return tensor_;
}

std::shared_ptr<void> on_gradient_ready(const Tensor& leaf, std::function<void()> ready) {
  auto hook = std::make_shared<std::function<void()>>(std::move(ready));
  auto& hooks = leaf_of("on_gradient_ready", leaf).ready_hooks;
  std::erase_if(hooks, [](const auto& old) { return old.expired(); });
  hooks.push_back(hook);
  return hook;
}

void mark_communicating(const Tensor& result) {
  if (const auto& node = TensorImpl::of(result).node) node->communicates = true;
}

}  // namespace autograd

bool Tensor::requires_grad() const { return impl().requires_grad || impl_->lags_behind_base(); }
bool Tensor::is_leaf() const { return !TensorImpl::of(*this).node || impl_->node->leaf; }

const Tensor& Tensor::requires_grad_(bool required) const {
  check(!required || is_floating(dtype()),
        "requires_grad_: only a floating tensor can have a gradient, but this is {}", dtype());
  finish_work_on(*impl_->storage, false);
  autograd::leaf_of("requires_grad_", *this).frozen = !required;
  impl_->requires_grad = required;
  return *this;
}

void Tensor::retain_grad() const {
  check(requires_grad(), "retain_grad: the tensor {} doesn't require a gradient", shape());
  ++unrecorded_changes;
  TensorImpl& own = TensorImpl::of(*this);
  if (!own.kept_gradient) own.node->kept_gradient = own.kept_gradient = std::make_shared<Tensor>();
}

Tensor Tensor::grad() const {
  const auto& node = TensorImpl::of(*this).node;
  if (impl_->kept_gradient && impl_->kept_gradient->defined()) return *impl_->kept_gradient;
  return node && node->leaf && node->leaf->filled ? node->leaf->gradient : Tensor();
}

void Tensor::zero_grad() const {
  autograd::Leaf& leaf = autograd::leaf_of("zero_grad", *this);
  if (impl_->kept_gradient) *impl_->kept_gradient = {};
  // A captured copy wouldn't be made now, but again in each replay.
  if (leaf.arena && leaf.filled && !context().capturing()) give_holders_a_copy(leaf.gradient);
  leaf.filled = false;
  if (!leaf.arena) leaf.gradient = {};
}

void Tensor::register_hook(GradientHook hook) const {
  note_host_work("registers a hook");
  check(requires_grad(), "register_hook: the tensor {} doesn't require a gradient", shape());
  ++unrecorded_changes;
  TensorImpl::of(*this).node->hooks.push_back(std::move(hook));
}

const Tensor& Tensor::move_(Device device) const {
  if (device == this->device()) return *this;
  autograd::Leaf& leaf = autograd::leaf_of("move_", *this);
  const Tensor moved = detach().to(device);
  leaf.gradient = leaf.filled ? leaf.gradient.to(device) : Tensor();
  leaf.arena = nullptr;
  if (impl_->kept_gradient) *impl_->kept_gradient = {};
  impl_->storage->moved_tensor = impl_;
  take_memory(*this, moved);
  impl_->node->device = device;
  leaf.options.device = device;
  return *this;
}

}  // namespace wick
