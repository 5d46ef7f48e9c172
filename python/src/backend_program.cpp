#include <algorithm>
#include <iterator>
#include <utility>

#include <wick/core/engine/backward.h>
#include <wick/core/engine/node.h>
#include <wick/core/generator.h>
#include <wick/core/graph/graph_body.h>
#include <wick/core/graph/modes.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/python/src/backend_program.h>

namespace wick::python::aten {
namespace {

bool needs_gradient(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

void mark_leaves(const Tensors& tensors, const std::vector<bool>& wanted) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) tensors.at(i).requires_grad_();
  }
}

/// Copies each tensor whose strides are wrong, or whose memory an input, another result or backward shares.
Tensors hand_over(Tensors tensors, const std::vector<Shape>& strides) {
  const KernelScope unrecorded;
  for (Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    untyped_address_of(tensor);  // Work that was left to the reader is done now.
    tensor = alias_of(tensor);
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    Tensor& tensor = tensors[i];
    if (!tensor.defined()) continue;
    const Tensor wanted = planned(tensor.shape(), strides[i], tensor.dtype(), tensor.device());
    const Tensor dense = planned_like(wanted, tensor.dtype());
    if (!has_strides(tensor, dense.strides()) || !is_only_handle(tensor))
      tensor = allocate(dense).copy_(tensor);
    // PyTorch also looks at the strides of dimensions of size 1.
    if (has_strides(tensor, strides[i])) tensor = restrided(tensor, tensor.shape(), strides[i]);
  }
  return tensors;
}

/// For a scope, dropout draws from another seed. The thread's own draws then go on where they were.
class SeedScope {
 public:
  explicit SeedScope(int64_t seed) : before_(std::exchange(generator(), {Counter(seed), Counter()})) {}
  ~SeedScope() { generator() = before_; }
  SeedScope(const SeedScope&) = delete;
  SeedScope& operator=(const SeedScope&) = delete;

 private:
  Generator before_;
};

}  // namespace

Results Recording::finish(Tensors leaves, Tensors tensors, const std::vector<Shape>& strides) {
  std::shared_ptr<Recording> recording;
  if (std::ranges::any_of(tensors, needs_gradient)) {
    recording = std::make_shared<Recording>();
    recording->leaves_ = std::move(leaves);
    std::ranges::transform(tensors, std::back_inserter(recording->differentiable_), needs_gradient);
    recording->root_ = Tensor::empty({});
    autograd::Node& node = autograd::attach_node("torch.compile", {recording->root_}, tensors);
    node.builtin = true;
    node.backward = [given = recording->gradients_](const Tensors& /*own*/, autograd::Gradients& inputs) {
      for (int i = 0; i < std::ssize(*given); ++i) {
        if ((*given)[i].defined()) inputs.add(i, std::exchange((*given)[i], {}));
      }
    };
  }
  return {hand_over(std::move(tensors), strides), recording};
}

std::vector<bool> Recording::reads() const {
  std::vector<bool> is_read;
  is_read.reserve(leaves_.size());
  for (const Tensor& leaf : leaves_)
    is_read.push_back(leaf.defined() && !is_only_owner(TensorImpl::of(leaf).storage));
  return is_read;
}

std::vector<Shape> Recording::leaves_strides() const {
  std::vector<Shape> strides;
  strides.reserve(leaves_.size());
  for (const Tensor& leaf : leaves_) strides.push_back(leaf.defined() ? leaf.strides() : Shape());
  return strides;
}

Tensors Recording::run_backward(Tensors gradients, bool retain_graph, bool create_graph) {
  *gradients_ = std::move(gradients);
  autograd::PassOptions options{
      .returns_gradients = true, .retain_graph = retain_graph || is_shared_, .create_graph = create_graph};
  std::ranges::copy_if(leaves_, std::back_inserter(options.inputs), needs_gradient);
  Tensors found = autograd::run_backward(root_, root_.detach(), options);
  Tensors all;
  all.reserve(leaves_.size());
  auto next = found.begin();
  for (const Tensor& leaf : leaves_) all.push_back(needs_gradient(leaf) ? std::move(*next++) : Tensor());
  return all;
}

Tensors Recording::backward(Tensors gradients, bool retain_graph) {
  return hand_over(run_backward(std::move(gradients), retain_graph, false), leaves_strides());
}

Results Recording::record_backward(Tensors gradients, const std::vector<bool>& wanted) {
  mark_leaves(gradients, wanted);
  is_shared_ = true;
  Tensors leaves = leaves_;
  leaves.insert(leaves.end(), gradients.begin(), gradients.end());
  Results results =
      finish(std::move(leaves), run_backward(std::move(gradients), true, true), leaves_strides());
  if (results.recording) results.recording->is_shared_ = true;
  return results;
}

FrozenWeights::FrozenWeights(Tensors tensors) : weights(std::move(tensors)) {
  for (const Tensor& weight : weights) add_constant(constants, weight);
}

Program::Program(size_t inputs, std::vector<Step> steps, std::vector<int> outputs, std::vector<Shape> strides)
    : inputs_(inputs),
      steps_(std::move(steps)),
      outputs_(std::move(outputs)),
      strides_(std::move(strides)),
      released_(steps_.size()) {
  check(!steps_.empty() && outputs_.size() == strides_.size(),
        "a program needs steps, and strides for each output");
  std::vector<size_t> last_use(inputs);
  for (size_t place = 0; place < steps_.size(); ++place) {
    for (const auto& [name, numbers] : steps_[place].tensors) {
      for (const int number : numbers) {
        if (number >= 0) last_use.at(number) = place;
      }
    }
    last_use.insert(last_use.end(), steps_[place].results.size(), place);
  }
  for (int number = 0; number < std::ssize(last_use); ++number) {
    if (std::ranges::count(outputs_, number) == 0) released_[last_use[number]].push_back(number);
  }
}

Results Program::run(Tensors inputs, const std::vector<bool>& wanted, int64_t seed,
                     FrozenWeights* frozen) const {
  check(inputs.size() == inputs_, "the program takes {} inputs, but got {}", inputs_, inputs.size());
  mark_leaves(inputs, wanted);
  const ModeScope modes;
  thread_modes = {.runs_graph = true};
  const SeedScope seeded(seed);
  const ConstantsScope constants(frozen == nullptr ? nullptr : &frozen->constants);
  Tensors values = inputs;
  try {
    for (size_t place = 0; place < steps_.size(); ++place) {
      std::ranges::move(Call::run(steps_[place], values), std::back_inserter(values));
      // A result to which no handle is left can be fused away.
      for (const int number : released_[place]) values[number] = {};
    }
    finish_deferred_work();
  } catch (...) {
    finish_deferred_work_quietly();  // PyTorch may change the inputs before wick next runs.
    throw;
  }
  Tensors outputs;
  outputs.reserve(outputs_.size());
  for (const int number : outputs_) outputs.push_back(values.at(number));
  values.clear();
  return Recording::finish(std::move(inputs), std::move(outputs), strides_);
}

void check_step(const Step& step, const std::vector<TensorType>& values) {
  const ModeScope modes;
  thread_modes = {.traces = true};
  Tensors examples;
  examples.reserve(values.size());
  for (const auto& [shape, dtype] : values) examples.push_back(planned(shape, {dtype}));
  Call::run(step, examples);
}

}  // namespace wick::python::aten
