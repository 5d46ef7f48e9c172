#include <fmt/core.h>

#include <cmath>
#include <ostream>

#include <wick/kernels/runtime/check.h>
#include <wick/tests/support/compare.h>

namespace wick::test {
namespace {

bool matches(double actual, double expected, double bound) {
  if (std::isnan(expected)) return std::isnan(actual);
  return std::isinf(expected) ? actual == expected : std::abs(actual - expected) <= bound;
}

Shape index_of(size_t position, const Shape& shape) {
  Shape index(shape.size());
  auto rest = static_cast<int64_t>(position);
  for (size_t dim = shape.size(); dim-- > 0; rest /= shape[dim]) index[dim] = rest % shape[dim];
  return index;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Verdict& verdict) {
  return out << (verdict ? "a match" : verdict.problem);
}

double rounding_error(DType dtype) {
  if (dtype == DType::float16) return 0x1p-11;
  if (dtype == DType::bfloat16) return 0x1p-8;
  return dtype == DType::float32 ? 0x1p-24 : 0;
}

Tolerance tolerance(DType dtype) {
  const double error = rounding_error(dtype) * (dtype == DType::float32 ? 32 : 2);
  return {.relative = error, .absolute = error};
}

Verdict within(const Tensor& actual, const std::vector<double>& expected, const std::vector<double>& bounds) {
  if (!actual.defined()) return {"the tensor is undefined"};
  const std::vector<double> values = actual.to_vector();
  if (values.size() != expected.size()) {
    return {
        fmt::format("a tensor {} in place of {} values", wick::to_string(actual.shape()), expected.size())};
  }
  constexpr int most_listed = 4;
  int wrong = 0;
  std::string list;
  for (size_t i = 0; i < values.size(); ++i) {
    if (matches(values[i], expected[i], bounds[i]) || ++wrong > most_listed) continue;
    list += fmt::format("\n  {} is {:.9g}, not {:.9g} ± {:.2g}", wick::to_string(index_of(i, actual.shape())),
                        values[i], expected[i], bounds[i]);
  }
  if (wrong == 0) return {};
  return {fmt::format("{} of {} elements differ in {} {} on {}:{}", wrong, values.size(),
                      wick::to_string(actual.dtype()), wick::to_string(actual.shape()),
                      wick::to_string(actual.device()), list)};
}

Verdict close(const Tensor& actual, const std::vector<double>& expected) {
  return close(actual, expected, actual.defined() ? tolerance(actual.dtype()) : Tolerance{});
}

Verdict close(const Tensor& actual, const std::vector<double>& expected, Tolerance allowed) {
  std::vector<double> bounds = expected;
  for (double& bound : bounds) bound = allowed.absolute + allowed.relative * std::abs(bound);
  return within(actual, expected, bounds);
}

Verdict close(const Tensor& actual, const Tensor& expected) {
  return close(actual, expected, actual.defined() ? tolerance(actual.dtype()) : Tolerance{});
}

Verdict close(const Tensor& actual, const Tensor& expected, Tolerance allowed) {
  if (actual.defined() && actual.shape() != expected.shape()) {
    return {fmt::format("the shape is {}, not {}", wick::to_string(actual.shape()),
                        wick::to_string(expected.shape()))};
  }
  return close(actual, expected.to_vector(), allowed);
}

Verdict equal(const Tensor& actual, const std::vector<double>& expected) {
  return close(actual, expected, Tolerance{});
}

Verdict equal(const Tensor& actual, const Tensor& expected) {
  if (actual.defined() && actual.dtype() != expected.dtype()) {
    return {fmt::format("the dtype is {}, not {}", to_string(actual.dtype()), to_string(expected.dtype()))};
  }
  return close(actual, expected, Tolerance{});
}

}  // namespace wick::test
