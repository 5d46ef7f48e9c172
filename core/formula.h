// Element-wise functions of your own, fused into one pass over memory each way. They run on both devices, and
// need no CUDA compiler.
//
// On a GPU, formulas and all other element-wise operations start in an interpreter. When one runs for the
// second time, and its elements times its operands, steps and results come to 2^21 or more, NVRTC compiles it
// on another thread. That kernel takes over once it is ready, and a captured step waits for it. It serves one
// list of steps, one choice of dtypes and one pattern of broadcasting, at any size. Both give the same bits,
// apart from which NaN they give, so runs repeat whenever the compiler ends. The interpreter stays in these
// cases:
// - NVRTC is missing, or is of another CUDA release than the build's, whose exp or log may round otherwise.
// - The toolkit is older than 12.9, the driver than 12.3, or the GPU than sm_80.
// - The arithmetic is on integers, or a tensor has 2^31 elements or more.
#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include <wick/core/tensor.h>
#include <wick/kernels/elementwise/op.h>

namespace wick {

namespace detail {
struct Expression;
struct FormulaState;
}  // namespace detail

/// Stands for one element of a tensor while a Formula is being written. It has no value yet, so a formula
/// chooses with where() instead of `if`. Comparisons give 1 or 0. Gradients are those of PyTorch's functions
/// of the same names.
class Element {
  using Op = detail::Op;

 public:
  Element(double constant);  // NOLINT(google-explicit-constructor)

  friend Element operator+(const Element& a, const Element& b) { return {Op::add, {a, b}}; }
  friend Element operator-(const Element& a, const Element& b) { return {Op::subtract, {a, b}}; }
  friend Element operator*(const Element& a, const Element& b) { return {Op::multiply, {a, b}}; }
  friend Element operator/(const Element& a, const Element& b) { return {Op::divide, {a, b}}; }
  friend Element operator-(const Element& a) { return a * -1; }

  friend Element operator==(const Element& a, const Element& b) { return {Op::equal, {a, b}}; }
  friend Element operator!=(const Element& a, const Element& b) { return 1 - (a == b); }
  friend Element operator<(const Element& a, const Element& b) { return {Op::less, {a, b}}; }
  friend Element operator<=(const Element& a, const Element& b) { return {Op::less_equal, {a, b}}; }
  friend Element operator>(const Element& a, const Element& b) { return b < a; }
  friend Element operator>=(const Element& a, const Element& b) { return b <= a; }
  /// `a` where the condition isn't 0, and `b` elsewhere.
  friend Element where(const Element& condition, const Element& a, const Element& b) {
    return {Op::where, {condition, a, b}};
  }

  friend Element maximum(const Element& a, const Element& b) { return {Op::maximum, {a, b}}; }
  friend Element minimum(const Element& a, const Element& b) { return {Op::minimum, {a, b}}; }
  friend Element pow(const Element& a, const Element& b) { return {Op::pow, {a, b}}; }
  friend Element abs(const Element& a) { return {Op::abs, {a}}; }
  friend Element sign(const Element& a) { return {Op::sign, {a}}; }
  friend Element exp(const Element& a) { return {Op::exp, {a}}; }
  friend Element log(const Element& a) { return {Op::log, {a}}; }
  friend Element sqrt(const Element& a) { return {Op::sqrt, {a}}; }
  friend Element tanh(const Element& a) { return {Op::tanh, {a}}; }
  friend Element sigmoid(const Element& a) { return {Op::sigmoid, {a}}; }
  friend Element erf(const Element& a) { return {Op::erf, {a}}; }
  friend Element log1p(const Element& a) { return {Op::log1p, {a}}; }
  friend Element expm1(const Element& a) { return {Op::expm1, {a}}; }
  friend Element sin(const Element& a) { return {Op::sin, {a}}; }
  friend Element cos(const Element& a) { return {Op::cos, {a}}; }
  friend Element floor(const Element& a) { return {Op::floor, {a}}; }
  friend Element round(const Element& a) { return {Op::round, {a}}; }

 private:
  friend struct detail::Expression;
  Element(Op op, std::initializer_list<Element> arguments);
  explicit Element(std::shared_ptr<const detail::Expression> expression)
      : expression_(std::move(expression)) {}

  std::shared_ptr<const detail::Expression> expression_;
};

/// A differentiable element-wise function, whose derivative wick works out.
///
///     const Formula swish("swish", [](Element x, Element beta) { return x * sigmoid(beta * x); });
///     const Tensor y = swish(x, 1.5);
///
/// Operands broadcast, and promote their dtypes as in arithmetic. Floating elements are computed in float32
/// and rounded once. Threads may share a formula.
///
/// A formula, and its gradient too, may have 24 operands and results together, 160 operations, 32 constants,
/// and 32 values alive at once. A larger one can be split in two.
class Formula {
 public:
  using Operand = wick::Operand;

  /// Calls the function once, with an Element for each of its arguments. It returns an Element, or a
  /// std::vector of them for several results. `name` must outlive the formula and the graphs that use it.
  /// Throws if the formula is too large for one kernel.
  template <class Function>
  Formula(const char* name, const Function& function) {
    trace(name, function);
  }

  /// The result of a formula that has one.
  template <std::convertible_to<Operand>... Operands>
  Tensor operator()(const Operands&... operands) const {
    return result({Operand(operands)...});
  }

  /// All its results.
  std::vector<Tensor> results(std::vector<Operand> operands) const;

  /// Writes the results into tensors of one shape, which may be among the operands.
  void assign_(const std::vector<Tensor>& targets, std::vector<Operand> operands) const;

 private:
  friend struct detail::FormulaState;
  static constexpr int kMostInputs = 23;

  template <class Function, class... Inputs>
  void trace(const char* name, const Function& function, const Inputs&... inputs) {
    if constexpr (sizeof...(inputs) > 0 && std::invocable<Function, Inputs...>) {
      compile(name, sizeof...(inputs), std::vector<Element>{function(inputs...)});
    } else if constexpr (sizeof...(inputs) < kMostInputs) {
      trace(name, function, inputs..., input(sizeof...(inputs)));
    } else {
      static_assert(sizeof(Function) == 0, "a formula is a function of at most 23 Elements");
    }
  }

  static Element input(int number);
  void compile(const char* name, int inputs, const std::vector<Element>& outputs);
  void check_counts(size_t operands, size_t results) const;
  Tensor result(std::vector<Operand> operands) const;

  std::shared_ptr<detail::FormulaState> state_;
};

}  // namespace wick
