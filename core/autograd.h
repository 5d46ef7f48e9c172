#pragma once

#include <functional>
#include <memory>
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

/// Turns the gradient of an operation's output into those of its inputs. It runs once, without recording.
using Backward = std::function<void(Tensor gradient, Gradients& inputs)>;

/// Whether record() would record an operation on these inputs.
bool recording(const std::vector<Tensor>& inputs);

/// Makes a differentiable function: returns `output`, which was computed without recording, as a tensor
/// whose gradient `backward` passes on to the inputs. `name` must outlive the graph.
///
///     Tensor cube(const Tensor& x) {
///       const Tensor value = x.detach();
///       const auto backward = [x = Saved(x)](const Tensor& gradient, Gradients& inputs) {
///         inputs.add(0, gradient * 3 * *x * *x);
///       };
///       return record("cube", value * value * value, {x}, backward);
///     }
Tensor record(const char* name, Tensor output, const std::vector<Tensor>& inputs, Backward backward);

/// A tensor's values, kept for backward. Capture this rather than the tensor: it doesn't keep the graph
/// alive, and reading it throws if the values were changed in place meanwhile.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Tensor& tensor);

  /// Undefined if the saved tensor was.
  const Tensor& operator*() const;
  const Tensor* operator->() const { return &**this; }

 private:
  Tensor tensor_;
  uint64_t version_ = 0;
};

}  // namespace autograd
}  // namespace wick
