#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <wick/core/tensor.h>

namespace wick {

/// Whether the calling thread records operations.
bool grad_enabled();

/// Turns recording off for a scope.
class NoGrad {
 public:
  NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool was_enabled_;
};

/// Turns it on again for a scope, such as for a gradient that an evaluation needs.
class EnableGrad {
 public:
  EnableGrad();
  ~EnableGrad();
  EnableGrad(const EnableGrad&) = delete;
  EnableGrad& operator=(const EnableGrad&) = delete;

 private:
  bool was_enabled_;
};

namespace autograd {

/// Where a backward function puts the gradients of its operation's inputs, numbered as record() got them.
class Gradients {
 public:
  virtual ~Gradients() = default;

  /// Whether the input needs a gradient. An undefined input doesn't.
  virtual bool wanted(int input) const = 0;

  /// Gives a gradient of the input's shape, or of one that the input was broadcast to. It is converted to
  /// the input's dtype, and ignored if it isn't wanted.
  virtual void add(int input, Tensor gradient) = 0;

  /// Memory into which a kernel writes a wanted gradient, instead of calling add().
  struct Target {
    Tensor tensor;
    bool accumulate = false;  ///< Add to what is there. Otherwise it holds garbage.
  };

  /// A dense float32 tensor of the input's shape. For a parameter of this layout, that is its own gradient,
  /// so nothing is copied.
  virtual Target target(int input, Layout layout = Layout::contiguous) = 0;
};

/// Turns the gradient of an operation's output into those of its inputs. It runs without recording.
using Backward = std::function<void(Tensor gradient, Gradients& inputs)>;

/// Whether record() would record an operation on these inputs.
bool recording(const std::vector<Tensor>& inputs);

/// Makes a differentiable function: returns `output`, which was computed without recording, as a tensor
/// whose gradient `backward` passes on to the inputs. `name` must outlive the graph. Such a function has
/// no second derivative, so a backward with create_graph throws when it gets there.
///
///     Tensor cube(const Tensor& x) {
///       const Tensor value = x.detach();
///       const auto backward = [x = Saved(x)](const Tensor& gradient, Gradients& inputs) {
///         inputs.add(0, gradient * 3 * *x * *x);
///       };
///       return record("cube", value * value * value, {x}, backward);
///     }
Tensor record(const char* name, Tensor output, const std::vector<Tensor>& inputs, Backward backward);

/// A Backward for several outputs. The gradient of one that wasn't used is undefined.
using BackwardOfOutputs = std::function<void(std::vector<Tensor> gradients, Gradients& inputs)>;

BackwardOfOutputs of_one_output(Backward backward);

/// record() for an operation with several outputs. `backward` runs with all their gradients. Outputs
/// that aren't floating, such as indices, have none.
std::vector<Tensor> record_outputs(const char* name, std::vector<Tensor> outputs,
                                   const std::vector<Tensor>& inputs, BackwardOfOutputs backward);

struct Node;

/// A tensor's values, kept for backward. Capture this rather than the tensor: it doesn't keep the graph
/// alive, and reading it throws if the values were changed in place meanwhile.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Tensor& tensor) : Saved(tensor, tensor) {}
  /// Keeps `values`, which are a tensor's in another dtype or layout, in its place.
  Saved(const Tensor& tensor, const Tensor& values);

  /// Undefined if the saved tensor was.
  const Tensor& operator*() const;
  const Tensor* operator->() const { return &**this; }
  /// The same, but during a backward with create_graph it has the saved tensor's place in the graph.
  Tensor operator()() const;

 private:
  Tensor tensor_;
  std::weak_ptr<Node> node_;
  uint64_t version_ = 0;
};

/// With `create_graph`, backward is recorded too, and runs unfused. Every operation has a second derivative
/// but SyncBatchNorm, eigh() and the results of record(), which throw.
struct GradOptions {
  Tensor gradient;            ///< The output's own. An output of one element needs none.
  bool allow_unused = false;  ///< Gives an undefined gradient for an input that the output doesn't depend on.
  std::optional<bool> retain_graph;  ///< These two are as in BackwardOptions.
  bool create_graph = false;
};

/// The gradients of `output` with respect to any tensors behind it, as `torch.autograd.grad`. No tensor's
/// grad() changes. Only the part of the graph that leads to the inputs runs, and that part is freed.
std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});

struct GradcheckOptions {
  double eps = 1e-3;  ///< The step, times an element's size if that is above 1.
  double atol = 1e-3, rtol = 1e-2;
  int64_t most_elements = 200;  ///< Of each input. In a larger one, they are spread evenly.
};

/// Compares a function's backward with finite differences, for those of its float32 inputs that require a
/// gradient. Throws an Error that names the first element where they differ. The function gets copies of the
/// inputs, and the same dropout masks in every call. Keep the inputs a step away from kinks, such as ReLU's.
void gradcheck(const std::function<Tensor(const std::vector<Tensor>&)>& function,
               const std::vector<Tensor>& inputs, const GradcheckOptions& options = {});

struct AnomalyOptions {
  bool infinities = true;  ///< False lets them pass, for masks of -inf or a loss scale that may overflow.
  bool nans = true;
};

/// For a scope, makes the first operation whose result or gradient has a NaN or an infinity throw an Error
/// that names it. Nothing is fused meanwhile, and the host reads every result, so this is slow and can't
/// be captured.
class DetectAnomaly {
 public:
  explicit DetectAnomaly(const AnomalyOptions& options = {});
  ~DetectAnomaly();
  DetectAnomaly(const DetectAnomaly&) = delete;
  DetectAnomaly& operator=(const DetectAnomaly&) = delete;

 private:
  AnomalyOptions options_;
  const AnomalyOptions* previous_;
};

}  // namespace autograd
}  // namespace wick
