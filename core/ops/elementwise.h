// Formulas as operations.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include <wick/core/graph/record.h>
#include <wick/core/ops/expression.h>

namespace wick {

using Operands = std::vector<Operand>;
using Input = const Element&;

/// What the copies of a Formula share.
struct detail::FormulaState {
  /// How backward finds the gradients of one choice of inputs.
  struct Gradient {
    /// The inputs whose gradient is just that of an output, as in a sum, each with that output's number.
    std::vector<std::pair<int, int>> passed_on;
    std::vector<int> computed;  ///< The other inputs, in the order of the results.
    std::vector<Element> results;
    CompiledFormula formula;
  };

  FormulaState(const char* formula_name, int input_count, std::vector<Element> results);
  static const std::shared_ptr<FormulaState>& of(const Formula& formula) { return formula.state_; }

  /// An unused output is left out rather than given zeros, which an infinite slope would turn into NaN.
  const Gradient& gradient_for(const std::vector<bool>& wanted, const std::vector<bool>& used);

  const char* name;
  int inputs;
  std::vector<Element> outputs;
  CompiledFormula forward;
  uint64_t hash;  ///< Formulas that compute the same have the same.
  std::mutex mutex;
  std::map<std::pair<std::vector<bool>, std::vector<bool>>, Gradient> gradients;
};

namespace ops {

/// A formula of the record's inputs. Where an input is undefined, the operand is the number at its place.
struct Elementwise {
  const char* name;
  std::shared_ptr<detail::FormulaState> formula;
  Operands numbers;
  DType dtype;
  /// Whether it stands for several operations. They might have kept other tensors for backward than it does,
  /// so its own may still be changed in place.
  bool is_fused = false;

  void list(Attributes& attributes);
  Tensors describe(const Tensors& inputs) const;
  bool may_wait(const Record& record) const;
  void compute(const Record& record) const;
  autograd::BackwardOfOutputs derivative(const Record& record) const;
};

/// Writes a formula's results into the last inputs. Those before them are its operands.
struct Assign {
  const char* name;
  std::shared_ptr<detail::FormulaState> formula;
  Operands numbers;

  void list(Attributes& attributes);
  bool changes(size_t input) const { return input >= numbers.size(); }
  Tensors describe(const Tensors& inputs) const;
  Tensors new_values(Tensors inputs) const;
  void compute(Record& record) const;
};

/// Whether a record is the sum of two tensors.
bool is_addition(const Record& record);

/// Whether an element-wise result is worth deferring. On the CPU, fusing small ones costs more than it saves.
bool is_worth_deferring(const Tensor& result);

}  // namespace ops

/// One formula for each place that calls this. It is never destroyed, so a static object may use it at exit.
template <class Function>
const Formula& formula(const char* name, Function function) {
  static const auto* const made = new Formula(name, function);
  return *made;
}

const Formula& identity_formula();
const Formula& addition_formula();
/// Of a probability and its target.
const Formula& binary_cross_entropy_formula();

/// Exact at both ends.
inline Element between(Input start, Input end, Input weight) {
  return where(abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight));
}

// Unlike maximum() and minimum(), these give `x` the whole gradient at the bound.
// NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
inline Element at_least(Input x, Input low) { return where((x < low) + (low != low), low, x); }
// NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
inline Element at_most(Input x, Input high) { return where((x > high) + (high != high), high, x); }

/// The dtype of some operands together, by PyTorch's rules of promotion.
DType common_dtype(const Operands& operands);

/// The dtype of a formula's results. It is never boolean: formulas count with masks.
DType result_dtype(const detail::CompiledFormula& formula, DType common);

/// Moves the tensors out of some operands, and leaves the numbers.
Tensors take_tensors(Operands& operands);

/// A formula's results in any dtype. Those for a mask must be 0 or 1.
Tensors apply_formula(const Formula& formula, Operands operands, DType dtype);

/// A formula's one result, as a mask if all the operands are masks.
Tensor apply_keeping_masks(const Formula& formula, Operands operands);

/// The kernel: writes a formula's results into outputs of one shape, converting them to each one's dtype.
void evaluate_into(const char* name, const detail::CompiledFormula& formula, const Tensors& outputs,
                   const Tensors& inputs, const Operands& numbers);

/// That kernel, ready to run.
kernels::Map map_for(const char* name, const detail::CompiledFormula& formula, const Tensors& outputs,
                     const Tensors& inputs, const Operands& numbers);

/// Shows an operation's numbers as its attributes.
void list_numbers(Attributes& attributes, const detail::FormulaState& formula, Operands& numbers);

}  // namespace wick
