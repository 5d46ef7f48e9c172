#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <wick/kernels/runtime/device.h>
#include <wick/kernels/runtime/dtype.h>
#include <wick/kernels/runtime/error.h>

namespace wick {

/// Sizes or strides, in elements, outermost first.
using Shape = std::vector<int64_t>;

/// The order of a dense tensor's elements in memory. It never changes what an index means.
enum class Layout : uint8_t {
  contiguous,     ///< The last dimension varies fastest.
  channels_last,  ///< [N, C, H, W] stored as N, H, W, C. For other ranks, the same as contiguous.
};

struct TensorOptions {
  DType dtype = DType::float32;
  Device device = Device::cpu;
  Layout layout = Layout::contiguous;
  bool requires_grad = false;
};

/// Sees a gradient during backward. It may return a replacement, or an undefined tensor to keep it.
using GradientHook = std::function<class Tensor(const class Tensor&)>;

struct TensorImpl;
struct Operand;
class StepShare;
struct ValuesAndIndices;

/// The dimensions that an operation works on: one, or a list. As in PyTorch, an empty list stands for all of
/// them, but for none in flip(), any() and all().
struct Dims {
  Dims() = default;
  Dims(int dim) : list{dim} {}                            // NOLINT(google-explicit-constructor)
  Dims(std::vector<int> dims) : list(std::move(dims)) {}  // NOLINT(google-explicit-constructor)
  Dims(std::initializer_list<int> dims) : list(dims) {}
  Dims(std::same_as<bool> auto) = delete;  ///< In PyTorch, `x.var(False)` names no dimension.

  std::vector<int> list;
};

struct VarianceOptions {
  double correction = 1;  ///< What is taken from the number of elements before dividing by it.
  bool keepdim = false;
};

struct BackwardOptions;

/// A handle to a strided array, with PyTorch's names and rules. Copies of a handle are the same tensor.
/// A negative dimension or index counts from the end. Operations whose name ends in `_` work in place.
class Tensor {
 public:
  /// An undefined tensor, on which only defined() may be called.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  /// Assigning rebinds a handle. `x[0] = y` would change nothing, so it doesn't compile: use copy_().
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  ~Tensor() = default;

  // Making tensors.
  static Tensor empty(const Shape& shape, const TensorOptions& options = {});
  static Tensor zeros(const Shape& shape, const TensorOptions& options = {});
  static Tensor ones(const Shape& shape, const TensorOptions& options = {});
  static Tensor full(const Shape& shape, double value, const TensorOptions& options = {});
  /// Uniform in [0, 1), and standard normal: see uniform_() and normal_().
  static Tensor rand(const Shape& shape, const TensorOptions& options = {});
  static Tensor randn(const Shape& shape, const TensorOptions& options = {});
  /// Whole numbers from `low` up to but without `high`, and an order of 0 to count - 1. These two draw on the
  /// host too.
  static Tensor randint(int64_t low, int64_t high, const Shape& shape,
                        const TensorOptions& options = {DType::int64});
  static Tensor randperm(int64_t count, const TensorOptions& options = {DType::int64});
  /// These two draw on the tensor's device, and are counted as dropout's masks are. So they can be captured
  /// and resumed. Their first dimension is the batch, and a sample's noise is the same for any number of
  /// ranks.
  static Tensor rand_like(const Tensor& other);
  static Tensor randn_like(const Tensor& other);
  static Tensor zeros_like(const Tensor& other);
  static Tensor ones_like(const Tensor& other);
  /// From `start`, or 0, up to but without `end`.
  static Tensor arange(double start, double end, double step, const TensorOptions& options);
  static Tensor arange(int64_t end, const TensorOptions& options = {DType::int64}) {
    return arange(0, static_cast<double>(end), 1, options);
  }
  /// Without options, integers give int64 and other numbers float32.
  template <class Start, class End, class Step = int>
    requires std::convertible_to<End, double>
  static Tensor arange(Start start, End end, Step step = 1) {
    return arange(static_cast<double>(start), static_cast<double>(end), static_cast<double>(step),
                  {std::integral<decltype(start + end + step)> ? DType::int64 : DType::float32});
  }
  static Tensor arange(std::floating_point auto end, const TensorOptions& options = {}) {
    return arange(0, end, 1, options);
  }
  static Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});
  /// An identity matrix. With -1 columns it is square.
  static Tensor eye(int64_t rows, int64_t columns = -1, const TensorOptions& options = {});
  /// Copies values given in logical order, converting them to the options' dtype.
  static Tensor from(const std::vector<double>& values, const Shape& shape,
                     const TensorOptions& options = {});
  /// Views dense memory on the options' device, without copying it. The memory must outlive the tensor
  /// and the work queued on it, or be kept by `owner`. Only in-place operations and optimizers write to it.
  static Tensor wrap(void* data, const Shape& shape, const TensorOptions& options = {},
                     std::shared_ptr<void> owner = nullptr);

  // Properties.
  bool defined() const { return impl_ != nullptr; }
  const Shape& shape() const;
  const Shape& strides() const;
  int dim() const { return static_cast<int>(shape().size()); }
  int64_t size(int dim) const;
  int64_t numel() const;
  size_t nbytes() const { return static_cast<size_t>(numel()) * size_of(dtype()); }
  DType dtype() const;
  Device device() const;
  /// The dtype, device and nearest layout, for making a tensor like this one.
  TensorOptions options() const;
  bool is_contiguous(Layout layout = Layout::contiguous) const;
  /// Whether both handles are the same tensor.
  bool is(const Tensor& other) const { return impl_ == other.impl_; }

  // Reading. On a GPU, item() and the vectors wait for queued work.
  /// The first element's address, on the tensor's device. T isn't checked against the dtype. The program may
  /// keep it, so from now on operations that read this memory run at the call, and aren't fused.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(address());
  }
  /// The value of a tensor of one element.
  double item() const;
  /// All values, in logical order.
  std::vector<double> to_vector() const;

  // Views, which share memory with this tensor.
  /// One size may be -1. Throws where the strides don't allow a view.
  Tensor view(const Shape& shape) const;
  /// A view where there is one, or else a copy.
  Tensor reshape(const Shape& shape) const;
  Tensor flatten(int first = 0, int last = -1) const;
  Tensor permute(const std::vector<int>& dims) const;
  Tensor transpose(int first, int second) const;
  Tensor unsqueeze(int dim) const;
  Tensor squeeze(int dim) const;
  /// Repeats dimensions of size 1, and adds leading ones. A size of -1 keeps the dimension's.
  Tensor expand(const Shape& shape) const;
  /// Python's `begin:end:step` along one dimension; bounds are clamped.
  Tensor slice(int dim, int64_t begin, int64_t end = INT64_MAX, int64_t step = 1) const;
  /// Picks one index of a dimension, and drops the dimension.
  Tensor select(int dim, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  /// Pieces of one size, of which the last may be smaller, or of the given sizes.
  std::vector<Tensor> split(int64_t size, int dim = 0) const;
  std::vector<Tensor> split(const Shape& sizes, int dim = 0) const;
  /// At most `count` pieces.
  std::vector<Tensor> chunk(int64_t count, int dim = 0) const;
  /// select() of each index.
  std::vector<Tensor> unbind(int dim = 0) const;
  /// Windows that slide along a dimension. Their elements make a new last one.
  Tensor unfold(int dim, int64_t size, int64_t step) const;

  // Rearranged copies.
  Tensor flip(const Dims& dims) const;
  Tensor flip() const;  ///< Along all dimensions.
  /// Without dimensions, it rolls the flattened tensor.
  Tensor roll(const Shape& shifts, const Dims& dims = {}) const;
  Tensor roll(int64_t shift, const Dims& dims = {}) const { return roll(Shape{shift}, dims); }
  Tensor repeat(const Shape& times) const;
  /// Zeroes each matrix above, or below, one of its diagonals.
  Tensor tril(int64_t diagonal = 0) const;
  Tensor triu(int64_t diagonal = 0) const;

  // Indexing by int64 tensors. An index out of range is an error: at once on the CPU, and on a GPU when the
  // host next waits for it. Sums over repeated indices have a fixed order.
  Tensor index_select(int dim, const Tensor& index) const;
  Tensor gather(int dim, const Tensor& index) const;
  Tensor scatter_add(int dim, const Tensor& index, const Tensor& source) const;
  /// Of several values for one place, this and index_put() keep the last, which alone gets a gradient.
  Tensor scatter(int dim, const Tensor& index, const Operand& source) const;
  /// Python's `x[a, :, b]` is `x.index({a, {}, b})`. The indices broadcast, and may be negative.
  Tensor index(const std::vector<Tensor>& indices) const;
  /// A copy in which those elements are replaced by the values, or have them added.
  Tensor index_put(const std::vector<Tensor>& indices, const Operand& values, bool accumulate = false) const;
  /// The host must wait for the result's size, so this can't be captured.
  Tensor masked_select(const Tensor& mask) const;

  // Conversions. All but clone() return this same tensor when nothing has to change. Like the results of
  // element-wise operations, those of to() and clone() keep the order of this one's dimensions in memory.
  Tensor to(Device device) const;
  Tensor to(DType dtype) const;
  Tensor contiguous(Layout layout = Layout::contiguous) const;
  Tensor clone() const;

  // Arithmetic. The operators follow the class.
  Tensor exp() const;
  Tensor log() const;
  Tensor sqrt() const;
  Tensor abs() const;
  Tensor sign() const;
  Tensor square() const;
  Tensor rsqrt() const;
  Tensor reciprocal() const;
  Tensor log1p() const;
  Tensor expm1() const;
  Tensor sin() const;
  Tensor cos() const;
  Tensor tanh() const;
  Tensor sigmoid() const;
  Tensor erf() const;
  Tensor floor() const;
  Tensor ceil() const;
  Tensor round() const;  ///< Halves go to the even neighbour.
  Tensor relu() const;
  Tensor gelu() const;
  Tensor silu() const;
  Tensor pow(const Operand& exponent) const;
  Tensor lerp(const Operand& end, const Operand& weight) const;
  Tensor clamp(const Operand& low, const Operand& high) const;
  Tensor clamp_min(const Operand& low) const;
  Tensor clamp_max(const Operand& high) const;
  Tensor masked_fill(const Tensor& mask, const Operand& value) const;

  // Reductions.
  /// Integers are summed into int64.
  Tensor sum(const Dims& dims = {}, bool keepdim = false) const;
  Tensor mean(const Dims& dims = {}, bool keepdim = false) const;
  /// The int64 index of the first maximum, or of the first NaN; without a dimension, among all elements.
  Tensor argmax() const;
  Tensor argmax(int dim, bool keepdim = false) const;
  /// Takes one dimension, or none.
  Tensor argmax(std::initializer_list<int> dim, bool keepdim = false) const;
  Tensor argmin() const;
  Tensor argmin(int dim, bool keepdim = false) const;
  /// Equal extremes share the gradient.
  Tensor amax(const Dims& dims = {}, bool keepdim = false) const;
  Tensor amin(const Dims& dims = {}, bool keepdim = false) const;
  Tensor max() const { return amax(); }
  Tensor min() const { return amin(); }
  /// Of equal extremes, these take the first.
  ValuesAndIndices max(int dim, bool keepdim = false) const;
  ValuesAndIndices min(int dim, bool keepdim = false) const;
  Tensor any() const;
  Tensor any(const Dims& dims, bool keepdim = false) const;
  Tensor all() const;
  Tensor all(const Dims& dims, bool keepdim = false) const;
  Tensor logsumexp(const Dims& dims = {}, bool keepdim = false) const;
  /// The p-norm of the elements, taken as a vector.
  Tensor norm(const Dims& dims = {}, bool keepdim = false, double p = 2) const;
  Tensor norm(std::initializer_list<int> dims) const { return norm(Dims(dims)); }
  /// PyTorch takes p first, so what would mean something else there doesn't compile.
  Tensor norm(double) const = delete;
  Tensor norm(double, std::same_as<int> auto, bool = false) const = delete;
  template <std::same_as<int> Dim>
  Tensor norm(double, std::initializer_list<Dim>, bool = false) const = delete;
  Tensor var(const Dims& dims = {}, const VarianceOptions& options = {}) const;
  Tensor std(const Dims& dims = {}, const VarianceOptions& options = {}) const;
  Tensor cumsum(int dim) const;
  /// The gradients of these two are right at zeros.
  Tensor prod(const Dims& dims = {}, bool keepdim = false) const;
  Tensor cumprod(int dim) const;
  /// Draws int64 indices by the weights in a vector, or in each row of a matrix. It is counted as rand_like()
  /// is. Weights that allow no such draw are an error, which comes when an index's would.
  Tensor multinomial(int64_t samples, bool replacement = false) const;
  /// Equal elements keep their order, and NaN counts as the largest.
  ValuesAndIndices sort(int dim = -1, bool descending = false) const;
  ValuesAndIndices topk(int64_t k, int dim = -1, bool largest = true) const;

  // Masks, whose dtype is boolean.
  Tensor eq(const Operand& other) const;
  Tensor ne(const Operand& other) const;
  Tensor lt(const Operand& other) const;
  Tensor le(const Operand& other) const;
  Tensor gt(const Operand& other) const;
  Tensor ge(const Operand& other) const;
  Tensor logical_and(const Operand& other) const;
  Tensor logical_or(const Operand& other) const;
  Tensor logical_not() const;
  Tensor isnan() const;
  Tensor isfinite() const;

  // In place. These are recorded as in PyTorch, so a leaf that requires a gradient changes only under NoGrad.
  /// Broadcasts, converts and crosses devices as needed.
  const Tensor& copy_(const Tensor& source) const;
  const Tensor& fill_(double value) const;
  const Tensor& zero_() const { return fill_(0); }
  const Tensor& add_(const Operand& other) const;
  /// Adds `factor` times the other.
  const Tensor& add_(const Operand& other, const Operand& factor) const;
  const Tensor& sub_(const Operand& other) const;
  const Tensor& mul_(const Operand& other) const;
  const Tensor& div_(const Operand& divisor) const;
  const Tensor& lerp_(const Operand& end, const Operand& weight) const;
  const Tensor& clamp_(const Operand& low, const Operand& high) const;
  /// These two add `factor` times a product, or a quotient.
  const Tensor& addcmul_(const Tensor& left, const Tensor& right, double factor = 1) const;
  const Tensor& addcdiv_(const Tensor& left, const Tensor& right, double factor = 1) const;
  /// These compute a new tensor, and copy it in.
  const Tensor& relu_() const { return copy_(relu()); }
  const Tensor& masked_fill_(const Tensor& mask, const Operand& value) const {
    return copy_(masked_fill(mask, value));
  }
  const Tensor& scatter_(int dim, const Tensor& index, const Operand& source) const {
    return copy_(scatter(dim, index, source));
  }
  const Tensor& scatter_add_(int dim, const Tensor& index, const Tensor& source) const {
    return copy_(scatter_add(dim, index, source));
  }
  const Tensor& index_put_(const std::vector<Tensor>& indices, const Operand& values,
                           bool accumulate = false) const {
    return copy_(index_put(indices, values, accumulate));
  }
  /// These two fill from the thread's generator, on the host, with the values that PyTorch's CPU generator
  /// gives a contiguous float32 tensor.
  const Tensor& uniform_(double low = 0, double high = 1) const;
  const Tensor& normal_(double mean = 0, double std = 1) const;
  /// Moves this tensor and its gradient, so that every handle to it sees the move. Views stay behind.
  const Tensor& move_(Device device) const;
  /// Tells autograd that the elements were written through data().
  void mark_changed() const;

  // Gradients.
  bool requires_grad() const;
  /// Only for leaves. False freezes a parameter.
  const Tensor& requires_grad_(bool required = true) const;
  /// Whether no recorded operation made this tensor.
  bool is_leaf() const;
  /// Makes backward keep the gradient of an operation's result too, for grad().
  void retain_grad() const;
  /// A leaf's gradient; undefined until backward has reached it, and again after zero_grad().
  Tensor grad() const;
  /// Forgets the gradient. That costs nothing, unless a result of grad() is still held, which keeps its
  /// values. Only a replayed step overwrites that, as in PyTorch.
  void zero_grad() const;
  /// A view that is cut off from the graph.
  Tensor detach() const;
  /// Adds `weight` times the gradient of this one-element tensor to every leaf behind it, and frees the
  /// graph.
  void backward(double weight = 1) const;
  /// The same for `batch.weight`, which also makes the gradient independent of how the step is split.
  void backward(const StepShare& share) const;
  /// The same for any tensor, given its own gradient.
  void backward(const Tensor& gradient) const;
  void backward(const BackwardOptions& options) const;
  /// Calls the hook with this tensor's whole gradient, in each backward that reaches it.
  void register_hook(GradientHook hook) const;

  // A temporary would live to the end of its expression, and so would have to be stored. The element-wise
  // functions let go of one at once, so that it can be fused away.
#define WICK_RELEASING(function)                                     \
  template <class... Arguments>                                      \
  Tensor function(Arguments&&... arguments)&& {                      \
    const Tensor released = std::move(*this);                        \
    return released.function(std::forward<Arguments>(arguments)...); \
  }                                                                  \
  static_assert(true)
  // clang-format off
  WICK_RELEASING(exp); WICK_RELEASING(log); WICK_RELEASING(sqrt); WICK_RELEASING(abs); WICK_RELEASING(square);
  WICK_RELEASING(rsqrt); WICK_RELEASING(log1p); WICK_RELEASING(expm1); WICK_RELEASING(sin); WICK_RELEASING(cos);
  WICK_RELEASING(tanh); WICK_RELEASING(sigmoid); WICK_RELEASING(erf); WICK_RELEASING(relu); WICK_RELEASING(gelu);
  WICK_RELEASING(silu); WICK_RELEASING(sign); WICK_RELEASING(floor); WICK_RELEASING(ceil); WICK_RELEASING(round);
  WICK_RELEASING(reciprocal); WICK_RELEASING(pow); WICK_RELEASING(lerp); WICK_RELEASING(clamp);
  WICK_RELEASING(clamp_min); WICK_RELEASING(clamp_max); WICK_RELEASING(masked_fill); WICK_RELEASING(to);
  // clang-format on
#undef WICK_RELEASING

 private:
  friend struct TensorImpl;
  /// Throws if the tensor is undefined.
  TensorImpl& impl() const;
  void* address() const;

  std::shared_ptr<TensorImpl> impl_;
};

/// A tensor, or a number for all elements. As in Python, it matters whether that is a float, an integer or a
/// bool: an int64 tensor times 2 is int64, and times 2.0 float32.
struct Operand {
  Operand(Tensor value);                    // NOLINT(google-explicit-constructor)
  Operand(double value) : number(value) {}  // NOLINT(google-explicit-constructor)
  Operand(const StepShare& share);          // NOLINT(google-explicit-constructor)
  template <std::integral Integer>
  Operand(Integer value)  // NOLINT(google-explicit-constructor)
      : number(static_cast<double>(value)),
        whole(static_cast<int64_t>(value)),
        number_type(std::same_as<Integer, bool> ? DType::boolean : DType::int64) {}

  Tensor tensor;  ///< Undefined for a number.
  double number = 0;
  int64_t whole = 0;  ///< An integer or a bool, exactly.
  DType number_type = DType::float32;
};

struct BackwardOptions {
  Tensor gradient;  ///< The tensor's own. A tensor of one element needs none.
  /// Keeps the graph for another backward. By default, it is kept only with create_graph.
  std::optional<bool> retain_graph;
  bool create_graph = false;  ///< Records backward itself, so that the gradients have gradients.
};

struct ValuesAndIndices {
  Tensor values, indices;
};

// These broadcast and promote dtypes as PyTorch does; dividing integers gives float32. The sum of two masks
// is their "or". Their difference, which PyTorch refuses, is int64.
Tensor operator+(Tensor left, Tensor right);
Tensor operator-(Tensor left, Tensor right);
Tensor operator*(Tensor left, Tensor right);
Tensor operator/(Tensor left, Tensor right);
Tensor operator+(Tensor left, Operand right);
Tensor operator-(Tensor left, Operand right);
Tensor operator*(Tensor left, Operand right);
Tensor operator/(Tensor left, Operand right);
Tensor operator+(Operand left, Tensor right);
Tensor operator-(Operand left, Tensor right);
Tensor operator*(Operand left, Tensor right);
Tensor operator/(Operand left, Tensor right);
Tensor operator-(Tensor tensor);

/// A NaN on either side comes through.
Tensor maximum(Operand left, Operand right);
Tensor minimum(Operand left, Operand right);
/// `chosen` where the mask holds, and `other` elsewhere. The mask is boolean or uint8.
Tensor where(Tensor mask, Operand chosen, Operand other);

/// The product of vectors, matrices or broadcast batches of matrices, as `torch.matmul`.
Tensor matmul(const Tensor& left, const Tensor& right);
/// A sum of products, as in `einsum("bij,bjk->bik", {a, b})`. Operands are multiplied from left to right.
Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands);

/// Joins tensors along an existing dimension.
Tensor cat(const std::vector<Tensor>& tensors, int dim = 0);
/// Joins tensors of one shape along a new dimension.
Tensor stack(const std::vector<Tensor>& tensors, int dim = 0);

/// Prints as PyTorch does, leaving out the middle of a large tensor.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

/// A tensor under its key in a state dict or a file.
struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

}  // namespace wick
