#pragma once

// The small training that pytorch_results.py runs too.

#include <vector>

#include <wick/optim/optimizer.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/results.h>
#include <wick/tests/support/seeded.h>

namespace wick::test {

inline const Results kPyTorch{
#include <wick/tests/optim/pytorch_results.inc>
};

constexpr int kSteps = 6;
constexpr Tolerance kRounding = {.relative = 1e-6, .absolute = 3e-7};
constexpr optim::SGDOptions kMomentum = {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.05};
constexpr optim::AdamOptions kAdam = {
    .lr = 0.1, .beta1 = 0.4, .beta2 = 0.9, .eps = 0.01, .weight_decay = 0.1};

using Parameters = std::vector<Tensor>;

inline Parameters make_parameters(Device device, const std::vector<Shape>& shapes = {{2, 3, 2, 2}, {5}}) {
  Parameters parameters;
  for (const Shape& shape : shapes) {
    parameters.push_back(seeded(shape, parameters.size(), {.device = device, .layout = Layout::channels_last})
                             .requires_grad_());
  }
  return parameters;
}

/// A parameter's gradient in a step. The second has none in steps 1 and 2.
inline Tensor gradient_of(const Parameters& parameters, int index, int step) {
  if (index == 1 && (step == 1 || step == 2)) return {};
  return seeded(parameters[index].shape(), 100 + 10 * step + index, {.device = parameters[index].device()});
}

inline Tensor loss_of(const Parameters& parameters, int step) {
  Tensor loss = Tensor::zeros({}, {.device = parameters[0].device()});
  for (int index = 0; index < std::ssize(parameters); ++index) {
    const Tensor gradient = gradient_of(parameters, index, step);
    if (gradient.defined()) loss = loss + (parameters[index] * gradient).sum();
  }
  return loss;
}

inline void train(optim::Optimizer& optimizer, const Parameters& parameters, int from = 0, int to = kSteps) {
  for (int step = from; step < to; ++step) {
    optimizer.zero_grad();
    loss_of(parameters, step).backward();
    optimizer.step();
  }
}

/// A copy of all values, in one row.
inline Tensor joined(const Parameters& parameters) {
  std::vector<Tensor> rows;
  for (const Tensor& parameter : parameters) rows.push_back(parameter.detach().flatten());
  return cat(rows).clone();
}

/// A state as a file would give it back: dense copies on the host.
inline NamedTensors saved(NamedTensors state) {
  for (NamedTensor& entry : state) entry.tensor = entry.tensor.to(Device::cpu).contiguous().clone();
  return state;
}

inline Verdict same_state(const NamedTensors& actual, const NamedTensors& expected) {
  if (actual.size() != expected.size()) return {"the numbers of tensors differ"};
  for (size_t i = 0; i < actual.size(); ++i) {
    const Verdict verdict = equal(actual[i].tensor, expected[i].tensor);
    if (!verdict) return {actual[i].name + ": " + verdict.problem};
  }
  return {};
}

}  // namespace wick::test
