// A formula as a graph of expressions: its derivatives, and its translation into a kernel's program.
#pragma once

#include <vector>

#include <wick/core/formula.h>
#include <wick/kernels/elementwise/elementwise.h>

namespace wick::detail {

/// What an Element stands for.
struct Expression {
  Op op;
  std::vector<Element> arguments;
  double constant = 0;  ///< For Op::constant.
  int input = 0;        ///< For Op::input: the operand's number.

  static const Expression& of(const Element& element) { return *element.expression_; }
  Element into_element() && { return Element(std::make_shared<const Expression>(std::move(*this))); }
};

inline Element input_element(int number) {
  return Expression{.op = Op::input, .input = number}.into_element();
}

/// An expression with others in the places of its inputs.
Element substitute(const Element& expression, const std::vector<Element>& inputs);

/// The value that a tensor of this dtype would hold.
Element rounded_to(DType dtype, const Element& value);

/// The gradient of each of a formula's inputs. These are formulas too. Their operands are the inputs, then
/// the outputs, and then the outputs' gradients. Only the outputs that were `used` have one.
std::vector<Element> differentiate(int inputs, const std::vector<Element>& outputs,
                                   const std::vector<bool>& used);

struct CompiledFormula {
  kernels::Program program;
  std::vector<int> operands;  ///< The numbers of those that the program reads, in its inputs' order.
  bool fractional = false;    ///< Whether it can make fractions of whole numbers.
};

/// Computes each distinct expression once. Throws, with the name, if the program would pass one of its
/// limits.
CompiledFormula compile(const char* name, const std::vector<Element>& outputs);

}  // namespace wick::detail
