#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numbers>

#include <wick/core/ops/expression.h>
#include <wick/kernels/runtime/check.h>

namespace wick {

using detail::Expression;

Element::Element(double constant)
    : expression_(std::make_shared<const Expression>(Expression{.op = Op::constant, .constant = constant})) {}

Element::Element(Op op, std::initializer_list<Element> arguments)
    : expression_(std::make_shared<const Expression>(Expression{op, arguments})) {}

namespace detail {
namespace {

using kernels::Program;

/// The gradients of an operation's arguments `x`, given its result `y` and that result's gradient `g`.
std::vector<Element> chain(Op op, const std::vector<Element>& x, const Element& y, const Element& g) {
  // Of two equal values, each takes half.
  const auto unless = [&](const Element& loses) { return where(x[0] == x[1], g / 2, where(loses, 0, g)); };
  switch (op) {
    case Op::input:
    case Op::constant:
    case Op::equal:
    case Op::less:
    case Op::less_equal:
    case Op::floor:
    case Op::round:
    case Op::sign: return {};
    case Op::to_float16:
    case Op::to_bfloat16:
    case Op::copy: return {g};
    case Op::add: return {g, g};
    case Op::subtract: return {g, -g};
    case Op::multiply: return {g * x[1], g * x[0]};
    case Op::divide: return {g / x[1], -g * (y / x[1])};
    case Op::pow:
      return {where(x[1] == 0, 0, g * (x[1] * pow(x[0], x[1] - 1))),
              g * where((x[0] == 0) * (x[1] >= 0), 0, y * log(x[0]))};
    case Op::maximum: return {unless(x[0] < x[1]), unless(x[0] > x[1])};
    case Op::minimum: return {unless(x[0] > x[1]), unless(x[0] < x[1])};
    case Op::where: return {0, where(x[0], g, 0), where(x[0], 0, g)};
    case Op::relu: return {where(y <= 0, 0, g)};
    case Op::abs: return {g * sign(x[0])};
    case Op::exp: return {g * y};
    case Op::log: return {g / x[0]};
    case Op::sqrt: return {g / (2 * y)};
    case Op::tanh: return {g * (1 - y * y)};
    case Op::sigmoid: return {g * (1 - y) * y};
    case Op::erf: return {g * (2 * std::numbers::inv_sqrtpi) * exp(-x[0] * x[0])};
    case Op::log1p: return {g / (1 + x[0])};
    case Op::expm1: return {g * exp(x[0])};
    case Op::sin: return {g * cos(x[0])};
    case Op::cos: return {-g * sin(x[0])};
  }
  __builtin_unreachable();
}

/// Whether an expression can be a fraction though its arguments are whole numbers.
bool is_fractional(const Expression& expression) {
  switch (expression.op) {
    case Op::constant:
      return std::trunc(static_cast<float>(expression.constant)) != expression.constant ||
             std::fabs(expression.constant) >= 0x1p63;
    case Op::input:
    case Op::copy:
    case Op::add:
    case Op::subtract:
    case Op::multiply:
    case Op::maximum:
    case Op::minimum:
    case Op::equal:
    case Op::less:
    case Op::less_equal:
    case Op::where:
    case Op::abs:
    case Op::pow:
    case Op::sign: return false;
    case Op::divide:
    case Op::exp:
    case Op::log:
    case Op::sqrt:
    case Op::tanh:
    case Op::sigmoid:
    case Op::log1p:
    case Op::expm1:
    case Op::sin:
    case Op::cos:
    case Op::floor:
    case Op::round:
    case Op::relu:
    case Op::to_float16:
    case Op::to_bfloat16:
    case Op::erf: return true;
  }
  __builtin_unreachable();
}

/// The distinct values behind some expressions, each after its arguments.
class Values {
 public:
  struct Value {
    Element element;
    std::vector<int> arguments;
    const Expression* operator->() const { return &Expression::of(element); }
  };

  /// Returns the expression's number. One that was written twice gets the same.
  int add(const Element& element) {
    const Expression& expression = Expression::of(element);
    if (const auto found = by_address_.find(&expression); found != by_address_.end()) return found->second;
    Value value{element};
    for (const Element& argument : expression.arguments) value.arguments.push_back(add(argument));
    std::vector<int> key = value.arguments;
    key.insert(key.end(), {static_cast<int>(expression.op), expression.input,
                           std::bit_cast<int>(static_cast<float>(expression.constant))});
    const auto [entry, is_new] = by_content_.try_emplace(key, size());
    if (is_new) values_.push_back(std::move(value));
    return by_address_[&expression] = entry->second;
  }

  int size() const { return static_cast<int>(values_.size()); }
  const Value& operator[](int number) const { return values_[number]; }

 private:
  std::vector<Value> values_;
  std::map<const Expression*, int> by_address_;
  std::map<std::vector<int>, int> by_content_;
};

void check_limit(const char* name, const char* what, int count, int most) {
  check(count <= most, "{}: the formula or its gradient needs more than {} {}; split it in two", name, most,
        what);
}

}  // namespace

Element substitute(const Element& expression, const std::vector<Element>& inputs) {
  Values values;
  const int root = values.add(expression);
  std::vector<Element> replaced;
  for (int number = 0; number < values.size(); ++number) {
    Expression copy = Expression::of(values[number].element);
    for (size_t i = 0; i < copy.arguments.size(); ++i)
      copy.arguments[i] = replaced[values[number].arguments[i]];
    replaced.push_back(copy.op == Op::input ? inputs[copy.input] : std::move(copy).into_element());
  }
  return replaced[root];
}

Element rounded_to(DType dtype, const Element& value) {
  if (size_of(dtype) != 2) return value;
  return Expression{dtype == DType::float16 ? Op::to_float16 : Op::to_bfloat16, {value}}.into_element();
}

std::vector<Element> differentiate(int inputs, const std::vector<Element>& outputs,
                                   const std::vector<bool>& used) {
  const auto count = static_cast<int>(outputs.size());
  Values values;
  std::map<int, Element> gradients;
  const auto add_gradient = [&](int number, const Element& part) {
    const auto [sum, is_first] = gradients.try_emplace(number, part);
    if (!is_first) sum->second = sum->second + part;
  };
  // A lone output is read back, and anything else is computed again. One of several may have left the graph
  // by the time that a second derivative needs it.
  std::map<int, Element> saved;
  for (int output = 0; output < count; ++output) {
    const int number = values.add(outputs[output]);
    if (count == 1) saved.try_emplace(number, input_element(inputs));
    if (used[output]) add_gradient(number, input_element(inputs + count + output));
  }

  std::vector<Element> of_inputs(inputs, 0);
  for (int number = values.size() - 1; number >= 0; --number) {
    if (!gradients.contains(number)) continue;
    const Values::Value& value = values[number];
    if (value->op == Op::input) of_inputs[value->input] = gradients.at(number);
    const Element& result = saved.contains(number) ? saved.at(number) : value.element;
    const std::vector<Element> parts = chain(value->op, value->arguments, result, gradients.at(number));
    for (size_t i = 0; i < parts.size(); ++i) {
      // A constant part is a zero, which mustn't meet an infinite slope further on.
      if (Expression::of(parts[i]).op != Op::constant) add_gradient(value.arguments[i], parts[i]);
    }
  }
  return of_inputs;
}

CompiledFormula compile(const char* name, const std::vector<Element>& outputs) {
  // An output that is just an input is copied, since another output may overwrite that input's memory.
  std::vector<Element> computed = outputs;
  for (Element& output : computed) {
    if (Expression::of(output).op == Op::input) output = Expression{Op::copy, {output}}.into_element();
  }
  Values values;
  std::vector<int> results(computed.size());
  std::ranges::transform(computed, results.begin(),
                         [&](const Element& output) { return values.add(output); });

  CompiledFormula compiled;
  Program& program = compiled.program;
  std::vector<int> last_use(values.size());
  std::vector<int> slot_of(values.size());
  for (int number = 0; number < values.size(); ++number) {
    for (const int argument : values[number].arguments) last_use[argument] = number;
    compiled.fractional = compiled.fractional || is_fractional(Expression::of(values[number].element));
    if (values[number]->op != Op::input) continue;
    slot_of[number] = program.inputs++;
    compiled.operands.push_back(values[number]->input);
  }
  for (const int result : results) last_use[result] = values.size();
  program.outputs = static_cast<int>(results.size());
  check_limit(name, "operands and results", program.inputs + program.outputs, Program::kMaxOperands);

  std::vector<bool> taken(program.inputs, true);
  int constants = 0;
  for (int number = 0; number < values.size(); ++number) {
    const Values::Value& value = values[number];
    if (value->op == Op::input) continue;
    check_limit(name, "operations", ++program.length, Program::kMaxLength);
    kernels::Instruction& instruction = program.code[program.length - 1];
    instruction.op = value->op;
    if (value->op == Op::constant) {
      check_limit(name, "constants", ++constants, Program::kMaxConstants);
      program.constants[instruction.arguments[0] = constants - 1] = static_cast<float>(value->constant);
    }
    for (size_t i = 0; i < value.arguments.size(); ++i) {
      const int argument = value.arguments[i];
      instruction.arguments[i] = slot_of[argument];
      if (last_use[argument] == number) taken[slot_of[argument]] = false;
    }
    const auto slot = static_cast<int>(std::find(taken.begin(), taken.end(), false) - taken.begin());
    check_limit(name, "values at once", slot + 1, Program::kMaxSlots);
    if (slot == std::ssize(taken)) taken.push_back(true);
    taken[slot] = true;
    instruction.result = slot_of[number] = slot;
  }
  program.slots = static_cast<int>(taken.size());
  for (int output = 0; output < program.outputs; ++output) program.results[output] = slot_of[results[output]];
  return compiled;
}

}  // namespace detail
}  // namespace wick
