// Arithmetic in place.
#include <algorithm>

#include <wick/core/engine/anomaly.h>
#include <wick/core/ops/copy.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/promotion.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>

namespace wick {

void ops::Assign::list(Attributes& attributes) { list_numbers(attributes, *formula, numbers); }

Tensors ops::Assign::describe(const Tensors& inputs) const {
  const Tensor& first = inputs[numbers.size()];
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    check_same_device(name, first, inputs[i]);
    if (inputs[i].shape() == first.shape()) continue;
    check(!changes(i), "{}: the targets must have one shape, but are {} and {}", name, first.shape(),
          inputs[i].shape());
    broadcast_strides(name, inputs[i], first.shape());
  }
  for (size_t i = numbers.size(); i < inputs.size(); ++i) check_change(name, inputs[i]);
  return {};
}

Tensors ops::Assign::new_values(Tensors inputs) const {
  const Tensor target = inputs.back();
  inputs.resize(numbers.size());
  if (std::ranges::none_of(inputs, &Tensor::defined))
    inputs[0] = Tensor::full({}, numbers[0].number, {.device = target.device()});
  return issue(ops::Elementwise{name, formula, numbers, target.dtype()}, std::move(inputs));
}

void ops::Assign::compute(Record& record) const {
  const Tensors targets(record.inputs.begin() + std::ssize(numbers), record.inputs.end());
  for (const Tensor& target : targets) {
    for (size_t i = 0; i < numbers.size(); ++i) record.inputs[i] = apart_from(target, record.inputs[i]);
  }
  evaluate_into(name, formula->forward, targets, record.inputs, numbers);
}

namespace {

void assign(const Formula& formula, const Tensors& targets, Operands operands) {
  Tensors inputs = take_tensors(operands);
  inputs.insert(inputs.end(), targets.begin(), targets.end());
  const auto& state = detail::FormulaState::of(formula);
  issue(ops::Assign{state->name, state, std::move(operands)}, std::move(inputs));
}

const Tensor& change(const Tensor& target, const Formula& formula, const Operands& operands) {
  formula.assign_({target}, operands);
  return target;  // NOLINT(bugprone-return-const-ref-from-parameter): it is always *this.
}

}  // namespace

void Formula::assign_(const Tensors& targets, Operands operands) const {
  check_counts(operands.size(), targets.size());
  const DType common = common_dtype(operands);
  const DType dtype = result_dtype(state_->forward, common);
  if (dtype == DType::int64 &&
      common == DType::boolean) {  // A sum of masks may be 2, which the copy turns into 1.
    const Tensors counts = results(operands);
    for (size_t i = 0; i < targets.size(); ++i) targets[i].copy_(counts[i]);
    return;
  }
  for (const Tensor& target : targets) {
    check(!is_wider_kind(dtype, target.dtype()), "{}: a {} result doesn't fit in a {} tensor", state_->name,
          dtype, target.dtype());
  }
  assign(*this, targets, std::move(operands));
  for (const Tensor& target : targets) autograd::check_result_is_finite(state_->name, target, {});
}

const Tensor& Tensor::add_(const Operand& other) const {
  return change(*this, formula("add_", [](Input x, Input y) { return x + y; }), {*this, other});
}

const Tensor& Tensor::add_(const Operand& other, const Operand& factor) const {
  return change(*this, formula("add_", [](Input x, Input y, Input k) { return x + k * y; }),
                {*this, other, factor});
}

const Tensor& Tensor::sub_(const Operand& other) const {
  return change(*this, formula("sub_", [](Input x, Input y) { return x - y; }), {*this, other});
}

const Tensor& Tensor::mul_(const Operand& other) const {
  return change(*this, formula("mul_", [](Input x, Input y) { return x * y; }), {*this, other});
}

const Tensor& Tensor::div_(const Operand& divisor) const {
  return change(*this, formula("div_", [](Input x, Input y) { return x / y; }), {*this, divisor});
}

const Tensor& Tensor::lerp_(const Operand& end, const Operand& weight) const {
  return change(*this, formula("lerp_", [](Input x, Input y, Input w) { return between(x, y, w); }),
                {*this, end, weight});
}

const Tensor& Tensor::clamp_(const Operand& low, const Operand& high) const {
  return change(*this,
                formula("clamp_", [](Input x, Input a, Input b) { return at_most(at_least(x, a), b); }),
                {*this, low, high});
}

const Tensor& Tensor::addcmul_(const Tensor& left, const Tensor& right, double factor) const {
  return change(*this, formula("addcmul_", [](Input x, Input a, Input b, Input k) { return x + k * a * b; }),
                {*this, left, right, factor == 1 ? Operand(1) : Operand(factor)});
}

const Tensor& Tensor::addcdiv_(const Tensor& left, const Tensor& right, double factor) const {
  return change(*this, formula("addcdiv_", [](Input x, Input a, Input b, Input k) { return x + k * a / b; }),
                {*this, left, right, factor});
}

const Tensor& Tensor::fill_(double value) const {
  assign(identity_formula(), {*this}, {dtype() == DType::boolean ? Operand(value != 0) : Operand(value)});
  return *this;
}

}  // namespace wick
