#pragma once

// What the operations' references are written with: float64 numbers that record how they were computed, so
// that a reference spells out only the forward pass. None of wick's own arithmetic is used.

#include <cstdint>
#include <functional>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::test {

/// A number, and the size of the terms that it was made of: the root of the sum of their squares. Rounding
/// errors grow with that size rather than with the number, which may have cancelled to nothing.
struct Estimate {
  double value = 0;
  double scale = 0;
};

/// A number on the thread's tape of reverse-mode differentiation.
class Real {
 public:
  /// A constant.
  Real(double value = 0);  // NOLINT(google-explicit-constructor)
  /// A number whose derivative is wanted.
  static Real variable(double value);

  double value() const { return estimate_.value; }
  const Estimate& estimate() const { return estimate_; }

  /// A function of this number, or of it and another, given its value and its slopes.
  Real chain(double value, double slope, const Real& other = {}, double other_slope = 0) const;

  Real& operator+=(const Real& other);

 private:
  friend class Tape;

  Estimate estimate_;
  int32_t node_ = -1;
};

Real operator+(const Real& left, const Real& right);
Real operator-(const Real& left, const Real& right);
Real operator*(const Real& left, const Real& right);
Real operator/(const Real& left, const Real& right);
Real exp(const Real& x);
Real log(const Real& x);
Real sqrt(const Real& x);
Real erf(const Real& x);

/// Starts the thread's tape afresh, which ends the Reals made before.
class Tape {
 public:
  Tape();

  /// Differentiates the sum of `outputs` times `gradient`.
  void backward(const std::vector<Real>& outputs, const std::vector<double>& gradient);
  /// The derivative that backward() found for a variable.
  Estimate derivative(const Real& variable) const;

 private:
  std::vector<Estimate> derivatives_;
};

/// A dense array of Reals. A default-constructed one stands for an absent input.
struct Array {
  Array() = default;
  /// Zeros.
  explicit Array(Shape sizes);
  /// Calls `element` with each index.
  Array(Shape sizes, const std::function<Real(const Shape&)>& element);

  /// Indexing broadcasts: it skips leading indices that are too many, and those of dimensions of size 1.
  Real& operator[](const Shape& index);
  Real& operator()(int64_t n, int64_t c, int64_t h, int64_t w);

  /// The same values in logical order, under another shape.
  Array reshaped(Shape sizes) const;
  /// A dimension's number, where a negative one counts from the end.
  size_t axis(int dim) const { return dim < 0 ? shape.size() + dim : dim; }

  bool present = false;
  Shape shape;
  std::vector<Real> values;
};

/// Visits each index in logical order.
void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit);

/// The shape to which two shapes broadcast.
Shape broadcast(Shape left, Shape right);

/// A copy of `index` with one entry replaced.
Shape with(Shape index, size_t axis, int64_t value);

Real total(const std::vector<Real>& terms);

/// The place of the first NaN, or else of the first maximum.
size_t first_maximum(const std::vector<Real>& terms);

}  // namespace wick::test
