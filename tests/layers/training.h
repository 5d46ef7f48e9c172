#pragma once

#include <algorithm>
#include <cmath>

#include <wick/layers/module.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/seeded.h>

namespace wick::test {

/// Everything that one pass each way computes: the output, the gradients and the buffers.
inline NamedTensors forward_and_backward(nn::Module& model, const Tensor& input) {
  const Tensor output = model(input);
  output.backward(seeded(output.shape(), 9, output.options()));
  NamedTensors results = model.named_buffers();
  results.push_back({"the output", output.detach()});
  if (input.requires_grad()) results.push_back({"the input's gradient", input.grad()});
  for (const auto& [name, parameter] : model.named_parameters()) {
    results.push_back({name + "'s gradient", parameter.grad()});
  }
  return results;
}

/// Compares names, and values to within a share of each tensor's largest value, or of 1 if that is more.
inline Verdict all_close(const NamedTensors& actual, const NamedTensors& expected, double share) {
  if (!std::ranges::equal(actual, expected, {}, &NamedTensor::name, &NamedTensor::name))
    return {"the names differ"};
  for (size_t i = 0; i < actual.size(); ++i) {
    double largest = 1;
    for (const double value : expected[i].tensor.to_vector()) largest = std::max(largest, std::abs(value));
    const Verdict verdict = close(actual[i].tensor, expected[i].tensor, {.absolute = share * largest});
    if (!verdict) return {actual[i].name + ": " + verdict.problem};
  }
  return {};
}

}  // namespace wick::test
