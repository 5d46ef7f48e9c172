#pragma once

// Comparisons that explain themselves: `CHECK(test::close(actual, expected))` prints where and by how much
// two tensors differ. Tensors may have any device and layout. NaN matches NaN, and an infinity itself.

#include <iosfwd>
#include <string>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::test {

/// True when a comparison found nothing wrong.
struct Verdict {
  std::string problem;

  explicit operator bool() const { return problem.empty(); }
};
std::ostream& operator<<(std::ostream& out, const Verdict& verdict);

/// An element may be off by `absolute + relative × |expected|`.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// The largest relative error of one rounding to the dtype; 0 for integers.
double rounding_error(DType dtype);

/// What a few operations on values of about 1 stay within.
Tolerance tolerance(DType dtype);

/// Compares values in logical order, each within its own bound.
Verdict within(const Tensor& actual, const std::vector<double>& expected, const std::vector<double>& bounds);

/// Compares values in logical order, by default within the tolerance of `actual`'s dtype.
Verdict close(const Tensor& actual, const std::vector<double>& expected);
Verdict close(const Tensor& actual, const std::vector<double>& expected, Tolerance allowed);

/// Compares shapes and values.
Verdict close(const Tensor& actual, const Tensor& expected);
Verdict close(const Tensor& actual, const Tensor& expected, Tolerance allowed);

/// Compares values exactly.
Verdict equal(const Tensor& actual, const std::vector<double>& expected);

/// Compares dtypes, shapes and values exactly.
Verdict equal(const Tensor& actual, const Tensor& expected);

}  // namespace wick::test
