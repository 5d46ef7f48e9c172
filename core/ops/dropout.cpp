#include <algorithm>

#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {
namespace {

/// Draws once for each index of the first `dims` dimensions.
Tensor drop_slices(const char* name, const Tensor& input, int dims, double probability, bool training) {
  check_floating(name, input);
  check_probability(probability);
  check(input.dim() >= dims, "{}: the input {} has too few dimensions", name, input.shape());
  if (!training || probability == 0) return input;
  Shape shape = input.shape();
  std::fill(shape.begin() + dims, shape.end(), 1);
  return input * dropout(Tensor::ones(shape, {input.dtype(), input.device()}), probability);
}

}  // namespace

Tensor dropout(Tensor input, double probability, bool training) {
  check_probability(probability);
  return epilogue(std::move(input), {.dropout = training ? probability : 0});
}

Tensor dropout2d(const Tensor& input, double probability, bool training) {
  return drop_slices("dropout2d", input, 2, probability, training);
}

Tensor stochastic_depth(const Tensor& input, double probability, bool training) {
  return drop_slices("stochastic_depth", input, 1, probability, training);
}

}  // namespace wick::nn
