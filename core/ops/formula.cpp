// Formulas and their derivatives.
#include <algorithm>
#include <string_view>

#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/promotion.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>

namespace wick {

using detail::Expression;
using detail::FormulaState;

namespace {

uint64_t hash_of(const detail::CompiledFormula& formula) {
  const kernels::Program& program = formula.program;
  std::string bytes(reinterpret_cast<const char*>(program.constants), sizeof(program.constants));
  bytes.append(program.results, program.results + program.outputs);
  bytes.append(formula.operands.begin(), formula.operands.end());
  for (const kernels::Instruction& step : std::span(program.code, program.length)) {
    bytes.append({static_cast<char>(step.op), static_cast<char>(step.result)});
    bytes.append(std::begin(step.arguments), std::end(step.arguments));
  }
  return std::hash<std::string_view>{}(bytes);
}

/// Evaluates expressions with a recorded operation for each step, so that none is too large to differentiate.
class StepByStep {
 public:
  StepByStep(Operands operands, Device device) : operands_(std::move(operands)), device_(device) {}

  Tensor operator()(const Element& element) {
    const Expression& expression = Expression::of(element);
    Tensor& known = known_[&expression];
    if (!known.defined()) known = evaluate(expression);
    return known;
  }

 private:
  Tensor evaluate(const Expression& expression) {
    if (expression.arguments.empty()) {
      const Operand leaf =
          expression.op == detail::Op::input ? operands_[expression.input] : expression.constant;
      if (leaf.tensor.defined()) return leaf.tensor.to(DType::float32);
      const double number =
          leaf.number_type == DType::float32 ? leaf.number : static_cast<double>(leaf.whole);
      return Tensor::full({}, number, {.device = device_});
    }
    Expression step{expression.op};
    Tensors inputs;
    for (const Element& argument : expression.arguments) {
      step.arguments.push_back(detail::input_element(static_cast<int>(inputs.size())));
      inputs.push_back((*this)(argument));
    }
    thread_local std::map<detail::Op, std::shared_ptr<FormulaState>> formulas;
    auto& formula = formulas[expression.op];
    if (!formula)
      formula = std::make_shared<FormulaState>("gradient", inputs.size(),
                                               std::vector{std::move(step).into_element()});
    return issue(ops::Elementwise{"gradient", formula, Operands(inputs.size(), 0), DType::float32},
                 inputs)[0];
  }

  Operands operands_;
  Device device_;
  std::map<const Expression*, Tensor> known_;
};

/// A call's backward. It keeps only those of the call's operands and results that its formula reads.
class FormulaBackward {
 public:
  FormulaBackward(const ops::Elementwise& call, const Record& record)
      : state_(call.formula), numbers_(call.numbers), kept_(record.inputs.size() + record.outputs.size()) {
    for (const Tensor& input : record.inputs) {
      wanted_.push_back(input.defined() && input.requires_grad());
      // A gradient that has yet to be summed keeps all its digits until then.
      const bool is_summed = !wanted_.back() || input.shape() != record.outputs[0].shape();
      dtypes_.push_back(is_summed ? promote(call.dtype, wanted_.back() ? input.dtype() : call.dtype)
                                  : input.dtype());
    }
    const auto inputs = static_cast<int>(record.inputs.size());
    for (const int used :
         state_->gradient_for(wanted_, std::vector(record.outputs.size(), true)).formula.operands) {
      if (used >= std::ssize(kept_)) continue;
      const Tensor& value = used < inputs ? record.inputs[used] : record.outputs[used - inputs];
      kept_[used] = autograd::Saved(value, call.is_fused && value.defined() ? borrow(value) : value);
    }
  }

  void operator()(Tensors gradients, autograd::Gradients& inputs) const {
    std::vector<bool> used;
    used.reserve(gradients.size());
    for (const Tensor& gradient : gradients) used.push_back(gradient.defined());
    const auto& plan = state_->gradient_for(wanted_, used);
    if (!plan.computed.empty()) compute(plan, gradients, inputs);
    // The last handle to a gradient lets the next node work in its memory.
    const auto& passed_on = plan.passed_on;
    for (size_t i = 0; i < passed_on.size(); ++i) {
      Tensor& gradient = gradients[passed_on[i].second];
      inputs.add(passed_on[i].first, i + 1 == passed_on.size() ? std::move(gradient) : Tensor(gradient));
    }
  }

 private:
  void compute(const FormulaState::Gradient& plan, const Tensors& gradients,
               autograd::Gradients& inputs) const {
    Tensors values;
    values.reserve(kept_.size() + gradients.size());
    for (const autograd::Saved& kept : kept_) values.push_back(kept());
    values.insert(values.end(), gradients.begin(), gradients.end());
    const Tensor& first = *std::ranges::find_if(gradients, &Tensor::defined);
    if (grad_enabled()) {
      Operands operands = numbers_;
      operands.resize(values.size(), 0);
      for (size_t i = 0; i < values.size(); ++i) operands[i].tensor = values[i];
      StepByStep evaluate(std::move(operands), first.device());
      for (size_t i = 0; i < plan.results.size(); ++i)
        inputs.add(plan.computed[i], evaluate(plan.results[i]).expand(first.shape()));
      return;
    }
    Tensors results;
    results.reserve(plan.computed.size());
    for (const int input : plan.computed)
      results.push_back(allocate(planned_in_order_of(values, first.shape(), dtypes_[input], first.device())));
    evaluate_into(state_->name, plan.formula, results, values, numbers_);
    for (size_t i = 0; i < results.size(); ++i) inputs.add(plan.computed[i], std::move(results[i]));
  }

  std::shared_ptr<FormulaState> state_;
  Operands numbers_;
  std::vector<bool> wanted_;
  std::vector<DType> dtypes_;
  std::vector<autograd::Saved> kept_;
};

}  // namespace

FormulaState::FormulaState(const char* formula_name, int input_count, std::vector<Element> results)
    : name(formula_name),
      inputs(input_count),
      outputs(std::move(results)),
      forward(compile(name, outputs)),
      hash(hash_of(forward)) {}

const FormulaState::Gradient& FormulaState::gradient_for(const std::vector<bool>& wanted,
                                                         const std::vector<bool>& used) {
  const std::scoped_lock lock(mutex);
  if (const auto found = gradients.find({wanted, used}); found != gradients.end()) return found->second;
  const std::vector<Element> all = differentiate(inputs, outputs, used);
  const int first_gradient = inputs + static_cast<int>(outputs.size());
  Gradient gradient;
  for (int input = 0; input < inputs; ++input) {
    if (!wanted[input]) continue;
    const Expression& expression = Expression::of(all[input]);
    if (expression.op == Op::input) {
      gradient.passed_on.emplace_back(input, expression.input - first_gradient);
    } else {
      gradient.computed.push_back(input);
      gradient.results.push_back(all[input]);
    }
  }
  gradient.formula = compile(name, gradient.results);
  return gradients[{wanted, used}] = std::move(gradient);
}

autograd::BackwardOfOutputs ops::Elementwise::derivative(const Record& record) const {
  return FormulaBackward(*this, record);
}

const Formula& identity_formula() {
  return formula("fill_", [](Input x) { return x; });
}

Operand::Operand(Tensor value) : tensor(std::move(value)) {
  check(tensor.defined(), "an undefined tensor was used");
}

Element Formula::input(int number) { return detail::input_element(number); }

void Formula::compile(const char* name, int inputs, const std::vector<Element>& outputs) {
  check(!outputs.empty(), "{}: the formula has no result", name);
  state_ = std::make_shared<FormulaState>(name, inputs, outputs);
}

void Formula::check_counts(size_t operands, size_t results) const {
  check(operands == static_cast<size_t>(state_->inputs), "{}: the formula takes {} operands, but got {}",
        state_->name, state_->inputs, operands);
  check(results == state_->outputs.size(), "{}: the formula has {} results, but {} were asked for",
        state_->name, state_->outputs.size(), results);
}

Tensor Formula::result(Operands operands) const {
  check_counts(operands.size(), 1);
  return std::move(results(std::move(operands)).front());
}

Tensors Formula::results(Operands operands) const {
  check_counts(operands.size(), state_->outputs.size());
  const DType dtype = result_dtype(state_->forward, common_dtype(operands));
  return apply_formula(*this, std::move(operands), dtype);
}

}  // namespace wick
