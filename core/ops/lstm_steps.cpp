// A step is a product and a formula in each direction. Both are prepared once, and then only move through
// memory. The weight's gradient is one large product at the end.
#include <optional>

#include <wick/core/engine/node.h>
#include <wick/core/graph/graph_body.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/lstm_steps.h>
#include <wick/core/ops/matmul.h>
#include <wick/kernels/matmul/matmul.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

char* at_step(const Tensor& steps, int64_t step) {
  return steps.data<char>() + step * steps.strides()[0] * size_of(steps.dtype());
}

/// A formula on tensors whose first dimension is the step. An undefined input is 1.
class FormulaSteps {
 public:
  FormulaSteps(const Formula& formula, Tensors outputs, const Tensors& inputs)
      : operands_(std::move(outputs)) {
    const auto firsts = [](Tensors all) {
      for (Tensor& each : all) each = each.defined() ? each[0] : each;
      return all;
    };
    const detail::CompiledFormula& compiled = detail::FormulaState::of(formula)->forward;
    map_ = map_for(LstmSteps::name, compiled, firsts(operands_), firsts(inputs), Operands(inputs.size(), 1));
    for (const int used : compiled.operands) operands_.push_back(inputs[used]);
  }

  void run(int64_t step) {
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (operands_[i].defined()) map_.operands[i].data = at_step(operands_[i], step);
    }
    kernels::run(operands_[0].device(), map_);
  }

 private:
  Tensors operands_;
  kernels::Map map_;
};

/// Adds the product of a step's dense rows and the weight, which is packed only once, to that step's sums.
class ProductSteps {
 public:
  ProductSteps(Tensor sums, Tensor rows, const Tensor& weight, bool transposed)
      : sums_(std::move(sums)),
        rows_(std::move(rows)),
        weight_(weight.contiguous()),
        transposed_(transposed) {
    constants_.add(weight_.data(), weight_.nbytes());
    if (!Constants::hold(weight_.data())) scope_.emplace(&constants_);
  }

  void run(int64_t step) const {
    kernels::run(sums_.device(), kernels::Matmul{.dtype = DType::float32,
                                                 .result_dtype = DType::float32,
                                                 .rows = rows_.size(1),
                                                 .columns = sums_.size(2),
                                                 .depth = rows_.size(2),
                                                 .left = {at_step(rows_, step)},
                                                 .right = {weight_.data(), transposed_},
                                                 .result = at_step(sums_, step),
                                                 .accumulate = true});
  }

 private:
  Tensor sums_, rows_, weight_;
  bool transposed_;
  Constants constants_;
  std::optional<ConstantsScope> scope_;
};

std::vector<Element> cell_forward(Input raw_i, Input raw_f, Input raw_g, Input raw_o, Input h, Input c,
                                  Input active) {
  const Element i = sigmoid(raw_i);
  const Element f = sigmoid(raw_f);
  const Element g = tanh(raw_g);
  const Element o = sigmoid(raw_o);
  const Element next = f * c + i * g;
  return {i, f, g, o, where(active, o * tanh(next), h), where(active, next, c)};
}

/// The gradients of the gates before their activations, and those of the earlier states besides the
/// product's.
std::vector<Element> cell_backward(Input i, Input f, Input g, Input o, Input c, Input next, Input active,
                                   Input dy, Input dh, Input dc) {
  const Element of_h = dy + dh;
  const Element squashed = tanh(next);
  const Element of_output = where(active, of_h, 0) * o;
  const Element of_next = where(active, dc, 0) + of_output * (1 - squashed * squashed);
  const Element of_input = of_next * i;
  return {of_input * g * (1 - i),         of_next * f * c * (1 - f), of_input * (1 - g * g),
          of_output * squashed * (1 - o), where(active, 0, of_h),    where(active, of_next * f, dc)};
}

void differentiate_steps(const LstmSteps& op, const Tensor& weight, const Tensor& active,
                         const Tensors& gradients, autograd::Gradients& inputs) {
  const Tensor before = op.state(0, false);
  const int64_t steps = before.size(0);
  const Tensor of_gates = Tensor::empty(op.gates.shape(), op.gates.options());
  const Tensor dh = Tensor::zeros_like(before[0]);
  const Tensor dc = gradients[1].defined() ? gradients[1].clone() : Tensor::zeros_like(dh);
  const Tensor all_dh = dh.expand(before.shape());
  const Tensor all_dc = dc.expand(before.shape());
  const Tensor dy = gradients[0].defined() ? gradients[0] : Tensor::zeros_like(dh).expand(before.shape());
  Tensors results = of_gates.chunk(4, 2);
  Tensors operands = op.gates.chunk(4, 2);
  results.insert(results.end(), {all_dh, all_dc});
  operands.insert(operands.end(), {op.state(1, false), op.state(1, true), active, dy, all_dh, all_dc});
  {
    FormulaSteps cell(formula(LstmSteps::name,
                              [](Input i, Input f, Input g, Input o, Input c, Input n, Input a, Input y,
                                 Input h, Input d) { return cell_backward(i, f, g, o, c, n, a, y, h, d); }),
                      results, operands);
    const ProductSteps product(all_dh, of_gates, weight, false);
    for (int64_t count = 0; count < steps; ++count) {
      const int64_t step = op.reverse ? count : steps - 1 - count;
      cell.run(step);
      product.run(step);
    }
  }
  if (inputs.wanted(1)) {
    const auto [target, accumulates] = inputs.target(1);
    multiply_into(target, of_gates.flatten(0, 1).transpose(0, 1), before.flatten(0, 1), accumulates);
  }
  inputs.add(0, of_gates);
  inputs.add(2, dh);
  inputs.add(3, dc);
}

}  // namespace

Tensors LstmSteps::describe(const Tensors& inputs) {
  const Tensor& h = inputs[2];
  return {planned({inputs[0].size(0), h.size(0), h.size(1)}, {.device = h.device()}),
          planned(h.shape(), {.device = h.device()})};
}

void LstmSteps::compute(const Record& record) {
  const Tensors& inputs = record.inputs;
  const int64_t steps = inputs[0].size(0);
  gates = Tensor::empty(inputs[0].shape(), {.device = inputs[0].device()}).copy_(inputs[0]);
  states = Tensor::empty({2, steps + 1, inputs[2].size(0), inputs[2].size(1)}, gates.options());
  for (const int which : {0, 1}) states[which][reverse ? -1 : 0].copy_(inputs[2 + which]);
  Tensors results = gates.chunk(4, 2);
  Tensors operands = results;
  results.insert(results.end(), {state(0, true), state(1, true)});
  operands.insert(operands.end(), {state(0, false), state(1, false), inputs[4]});
  FormulaSteps cell(formula(name, [](Input i, Input f, Input g, Input o, Input h, Input c,
                                     Input a) { return cell_forward(i, f, g, o, h, c, a); }),
                    results, operands);
  const ProductSteps product(gates, state(0, false), inputs[1], true);
  for (int64_t count = 0; count < steps; ++count) {
    const int64_t step = reverse ? steps - 1 - count : count;
    product.run(step);
    cell.run(step);
  }
  record.result().copy_(state(0, true));
  allocate(record.outputs[1]).copy_(states[1][reverse ? 0 : -1]);
}

autograd::BackwardOfOutputs LstmSteps::derivative(const Record& record) const {
  std::vector<autograd::Saved> saved;
  saved.reserve(record.inputs.size());
  // Only a second derivative needs the states, so the program may still change those.
  for (size_t i = 0; i < record.inputs.size(); ++i)
    saved.emplace_back(record.inputs[i], i == 2 || i == 3
                                             ? states[static_cast<int64_t>(i) - 2][reverse ? -1 : 0]
                                             : record.inputs[i]);
  return [*this, saved](const Tensors& gradients, autograd::Gradients& inputs) {
    if (!grad_enabled()) return differentiate_steps(*this, *saved[1], *saved[4], gradients, inputs);
    Tensors values;
    values.reserve(saved.size());
    for (const autograd::Saved& each : saved) values.push_back(each());
    Tensors joined;
    for (size_t i = 0; i < gradients.size(); ++i)
      joined.push_back(gradients[i].defined()
                           ? gradients[i].flatten()
                           : Tensor::zeros_like(i == 0 ? state(0, true) : values[3].detach()).flatten());
    autograd::differentiate_spelled_out(cat(joined), inputs, values, [&](const Tensors& terms) {
      const Tensors results = spelled_out(terms, reverse);
      return cat({results[0].flatten(), results[1].flatten()});
    });
  };
}

}  // namespace wick::nn
