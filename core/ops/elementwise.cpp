#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <wick/core/graph/queue.h>
#include <wick/core/graph/unfinished.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/promotion.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick {
namespace {

kernels::Map::Operand as_number(const Operand& operand) {
  if (operand.number_type != DType::float32)
    return {.whole = operand.whole, .real = static_cast<float>(operand.whole)};
  // A float counts as its whole part. Only fill_() gives one to integers.
  return {.whole = std::fabs(operand.number) < 0x1p63 ? static_cast<int64_t>(operand.number) : 0,
          .real = static_cast<float>(operand.number)};
}

}  // namespace

DType common_dtype(const Operands& operands) {
  // Tensors with dimensions decide. Those without, and then numbers, count only if they are of a wider kind.
  std::array<std::optional<DType>, 3> by_priority;
  for (const Operand& operand : operands) {
    const Tensor& tensor = operand.tensor;
    const DType own = tensor.defined() ? tensor.dtype() : operand.number_type;
    std::optional<DType>& so_far = by_priority[!tensor.defined() ? 2 : (tensor.dim() == 0 ? 1 : 0)];
    so_far = promote(so_far.value_or(own), own);
  }
  DType dtype = DType::boolean;
  for (const std::optional<DType>& each : by_priority) {
    if (each && is_wider_kind(*each, dtype)) dtype = *each;
  }
  return dtype;
}

DType result_dtype(const detail::CompiledFormula& formula, DType common) {
  if (formula.fractional && !is_floating(common)) return DType::float32;
  return common == DType::boolean ? DType::int64 : common;
}

Tensors take_tensors(Operands& operands) {
  Tensors tensors(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].tensor.defined()) continue;
    tensors[i] = std::move(operands[i].tensor);
    operands[i] = Operand(0);
    operands[i].number_type = DType::uint8;  // No number has this type.
  }
  return tensors;
}

void list_numbers(Attributes& attributes, const detail::FormulaState& formula, Operands& numbers) {
  attributes.identity(formula.hash);
  for (Operand& number : numbers) {
    if (number.number_type == DType::uint8) continue;
    number.number_type == DType::float32 ? attributes("number", number.number)
                                         : attributes("number", number.whole);
  }
}

Tensors apply_formula(const Formula& formula, Operands operands, DType dtype) {
  Tensors inputs = take_tensors(operands);
  // An int64 scalar becomes a byte first, or minimum() could give what neither holds.
  for (size_t i = 0; dtype == DType::uint8 && i < inputs.size(); ++i) {
    if (inputs[i].defined()) inputs[i] = inputs[i].to(dtype);
  }
  const auto& state = detail::FormulaState::of(formula);
  return issue(ops::Elementwise{state->name, state, std::move(operands), dtype}, std::move(inputs));
}

Tensor apply_keeping_masks(const Formula& formula, Operands operands) {
  const DType common = common_dtype(operands);
  const DType dtype = result_dtype(detail::FormulaState::of(formula)->forward, common);
  Tensor result = std::move(apply_formula(formula, std::move(operands), dtype).front());
  return dtype == DType::int64 ? result.to(common) : std::move(result);
}

kernels::Map map_for(const char* name, const detail::CompiledFormula& formula, const Tensors& outputs,
                     const Tensors& inputs, const Operands& numbers) {
  const Tensor& first = outputs.front();
  kernels::Map map{.program = formula.program, .integer = !formula.fractional};
  std::vector<Shape> strides;
  strides.reserve(outputs.size() + formula.operands.size());
  const auto add_tensor = [&](const Tensor& tensor) {
    map.integer = map.integer && !is_floating(tensor.dtype());
    map.operands[strides.size()] = {.data = tensor.data(), .dtype = tensor.dtype()};
    strides.push_back(broadcast_strides(name, tensor, first.shape()));
  };
  std::ranges::for_each(outputs, add_tensor);
  for (const int used : formula.operands) {
    if (inputs[used].defined()) {
      add_tensor(inputs[used]);
      continue;
    }
    map.operands[strides.size()] = as_number(numbers[used]);
    strides.emplace_back();
  }
  static_cast<kernels::RowSizes&>(map.indexer) =
      kernels::merge_dimensions(first.shape(), strides, map.indexer.strides);
  return map;
}

void evaluate_into(const char* name, const detail::CompiledFormula& formula, const Tensors& outputs,
                   const Tensors& inputs, const Operands& numbers) {
  kernels::run(outputs.front().device(), map_for(name, formula, outputs, inputs, numbers));
}

namespace ops {

bool is_addition(const Record& record) {
  const auto* map = record.as<Elementwise>();
  return map != nullptr && map->formula == detail::FormulaState::of(addition_formula()) &&
         std::ranges::all_of(record.inputs, &Tensor::defined);
}

bool is_worth_deferring(const Tensor& result) {
  return result.device() == Device::cuda || result.numel() >= 4096 || has_deferred_work();
}

void Elementwise::list(Attributes& attributes) { list_numbers(attributes, *formula, numbers); }

Tensors Elementwise::describe(const Tensors& inputs) const {
  const auto first = std::ranges::find_if(inputs, &Tensor::defined);
  check(first != inputs.end(), "{}: at least one operand must be a tensor", name);
  Shape shape = first->shape();
  for (const Tensor& input : inputs) {
    check_same_device(name, *first, input);
    if (input.defined() && input.shape() != shape) shape = broadcast_shape(name, shape, input.shape());
  }
  Tensors results(formula->outputs.size());
  for (Tensor& result : results) result = planned_in_order_of(inputs, shape, dtype, first->device());
  return results;
}

bool Elementwise::may_wait(const Record& record) const {
  // A fused formula computes in float32, which holds masks exactly, but not all integers.
  const auto is_floats = [](const Tensor& input) { return input.defined() && is_floating(input.dtype()); };
  const bool is_exact =
      is_floating(dtype) || (dtype == DType::boolean && std::ranges::any_of(record.inputs, is_floats));
  // A split step reads from the nodes how losses are combined, so that stays unfused.
  const auto has_gradient = [](const Tensor& input) { return input.defined() && input.requires_grad(); };
  if (record.outputs[0].numel() == 1 && std::ranges::count_if(record.inputs, has_gradient) > 1) return false;
  if (!is_exact || record.outputs.size() != 1 || !is_worth_deferring(record.outputs[0])) return false;
  if (record.is_differentiable()) {  // A gradient that is too large for a kernel throws at the call.
    std::vector<bool> wanted(record.inputs.size());
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = has_gradient(record.inputs[i]);
    formula->gradient_for(wanted, {true});
  }
  return true;
}

void Elementwise::compute(const Record& record) const {
  if (record.may_leave_work) {
    const auto store = [*this, inputs = record.inputs](const Tensor& sum) {
      evaluate_into(name, formula->forward, {sum}, inputs, numbers);
    };
    leave_unfinished(record.outputs[0], {.store = store, .addends = record.inputs});
    return;
  }
  for (const Tensor& output : record.outputs) allocate(output);
  evaluate_into(name, formula->forward, record.outputs, record.inputs, numbers);
}

}  // namespace ops
}  // namespace wick
