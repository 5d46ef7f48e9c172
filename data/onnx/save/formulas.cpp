// Element-wise formulas, written step by step.
#include <algorithm>
#include <map>
#include <set>

#include <wick/data/onnx/save/step.h>

namespace wick::onnx::saving {
namespace {

using detail::Expression;
using detail::Op;

// ONNX lacks these two, and their plain forms lose all digits near 0.

/// The quotient corrects for the rounding of the sum.
Element spelled_log1p(Input x) {
  const Element sum = 1 + x;
  return where(sum == 1, x, log(sum) * where(x < 1, x / (sum - 1), 1));
}

Element spelled_expm1(Input x) {
  const Element half = tanh(x / 2);
  return where(abs(x) < 0.5, 2 * half / (1 - half), exp(x) - 1);
}

class ExpressionWriter {
 public:
  ExpressionWriter(NodeBuilder& nodes, const Terms& operands, DType dtype)
      : nodes_(nodes), operands_(operands), dtype_(dtype) {}

  Term operator()(const Element& element) {
    const Expression& expression = Expression::of(element);
    Term& known = known_[&expression];
    if (!known.defined()) known = write(expression);
    return known;
  }

 private:
  Term write(const Expression& expression) {
    Terms given;
    Terms x;  // The same as numbers.
    for (const Element& argument : expression.arguments) {
      given.push_back((*this)(argument));
      x.push_back(nodes_.cast(given.back(), dtype_));
    }
    const auto is_mask = [&](size_t index) { return given[index].dtype == DType::boolean; };
    const auto spelled_out = [&](Element (*function)(Input)) {
      return write_expressions(nodes_, {function(detail::input_element(0))}, x)[0];
    };
    switch (expression.op) {
      case Op::input: return operands_[expression.input];
      case Op::constant: return nodes_.scalar(static_cast<float>(expression.constant), dtype_);
      case Op::copy: return given[0];
      case Op::add: return nodes_.add("Add", x);
      case Op::subtract: {
        const Expression& first = Expression::of(expression.arguments[0]);
        const bool negates = first.op == Op::constant && first.constant == 1 && is_mask(1);
        return negates ? nodes_.add("Not", {given[1]}) : nodes_.add("Sub", x);
      }
      case Op::multiply: return is_mask(0) && is_mask(1) ? nodes_.add("And", given) : nodes_.add("Mul", x);
      case Op::divide: return nodes_.add("Div", x);
      case Op::pow: return nodes_.add("Pow", x);
      case Op::maximum: return nodes_.add("Max", x);
      case Op::minimum: return nodes_.add("Min", x);
      case Op::equal: return nodes_.compare("Equal", x[0], x[1]);
      case Op::less: return nodes_.compare("Less", x[0], x[1]);
      case Op::less_equal: return nodes_.compare("LessOrEqual", x[0], x[1]);
      case Op::where: return nodes_.where(x[0], x[1], x[2]);
      case Op::abs: return nodes_.add("Abs", x);
      case Op::sign: return nodes_.add("Sign", x);
      case Op::exp: return nodes_.add("Exp", x);
      case Op::log: return nodes_.add("Log", x);
      case Op::sqrt: return nodes_.add("Sqrt", x);
      case Op::tanh: return nodes_.add("Tanh", x);
      case Op::sigmoid: return nodes_.add("Sigmoid", x);
      case Op::erf: return nodes_.add("Erf", x);
      case Op::log1p: return spelled_out(spelled_log1p);
      case Op::expm1: return spelled_out(spelled_expm1);
      case Op::sin: return nodes_.add("Sin", x);
      case Op::cos: return nodes_.add("Cos", x);
      case Op::floor: return nodes_.add("Floor", x);
      case Op::round: return nodes_.add("Round", x);
      case Op::relu: return nodes_.add("Relu", x);
      case Op::to_float16: return nodes_.rounded(x[0], DType::float16);
      case Op::to_bfloat16: return nodes_.rounded(x[0], DType::bfloat16);
    }
    __builtin_unreachable();
  }

  NodeBuilder& nodes_;
  const Terms& operands_;
  DType dtype_;
  std::map<const Expression*, Term> known_;
};

/// The results of a step's formula, whose operands are its first inputs or else numbers.
Terms write_step(Step& step, const detail::FormulaState& formula, const Operands& numbers, DType result) {
  const auto is_float = [&](int used) {
    return step.input(used).defined() && is_floating(step.value(used).dtype);
  };
  const bool is_whole = !formula.forward.fractional && !is_floating(result) &&
                        std::ranges::none_of(formula.forward.operands, is_float);
  const DType dtype = is_whole ? DType::int64 : DType::float32;
  Terms operands;
  for (size_t next_number = 0; operands.size() < numbers.size();) {
    const Term tensor = step.input(operands.size());
    operands.push_back(tensor.defined() ? tensor : step.number_at(next_number++, dtype));
  }
  return write_expressions(step.nodes, formula.outputs, operands, dtype);
}

/// Adds the numbers of the operands that an expression reads.
void find_operands(const Element& element, std::set<const Expression*>& seen, std::set<size_t>& operands) {
  const Expression& expression = Expression::of(element);
  if (!seen.insert(&expression).second) return;
  if (expression.op == Op::input) operands.insert(expression.input);
  for (const Element& argument : expression.arguments) find_operands(argument, seen, operands);
}

/// A result has the shape of all the inputs together, even of those that its expression doesn't read.
Terms broadcast_results(Step& step, const detail::FormulaState& formula, Terms results) {
  for (size_t index = 0; index < results.size(); ++index) {
    std::set<const Expression*> seen;
    std::set<size_t> read;
    find_operands(formula.outputs[index], seen, read);
    for (size_t input = 0; input < step.count_inputs(); ++input) {
      const auto is_same = [&](size_t other) { return step.input(other).name == step.input(input).name; };
      if (step.input(input).defined() && std::ranges::none_of(read, is_same))
        results[index] = step.nodes.add("Expand", {results[index], step.shape(input)});
    }
  }
  return results;
}

}  // namespace

Terms write_expressions(NodeBuilder& nodes, const std::vector<Element>& expressions, const Terms& operands,
                        DType dtype) {
  ExpressionWriter write(nodes, operands, dtype);
  Terms results;
  for (const Element& expression : expressions) results.push_back(write(expression));
  return results;
}

Term write_formula(NodeBuilder& nodes, const Formula& formula, const Terms& operands) {
  return write_expressions(nodes, detail::FormulaState::of(formula)->outputs, operands)[0];
}

Terms translate_elementwise(Step& step) {
  const ops::Elementwise& op = *step.as<ops::Elementwise>();
  return broadcast_results(step, *op.formula, write_step(step, *op.formula, op.numbers, op.dtype));
}

Terms translate_assignment(Step& step) {
  const ops::Assign& op = *step.as<ops::Assign>();
  DType widest = DType::int64;
  for (size_t target = op.numbers.size(); target < step.count_inputs(); ++target) {
    if (is_floating(step.value(target).dtype)) widest = DType::float32;
  }
  return broadcast_results(step, *op.formula, write_step(step, *op.formula, op.numbers, widest));
}

}  // namespace wick::onnx::saving
