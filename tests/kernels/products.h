#pragma once

// Operands, and results in fp64, for the tests of sums of products: convolutions and matrix products.

#include <random>
#include <vector>

#include <wick/kernels/conv/conv.h>
#include <wick/kernels/matmul/matmul.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/tests/support/compare.h>

namespace wick::test {

/// Random elements on a device, `offset` elements into their buffer and with a guard after them.
class Array {
 public:
  Array(Device device, DType dtype, int64_t count, int offset, std::mt19937& random);

  template <class T = void>
  T* data() const {
    return reinterpret_cast<T*>(buffer_.data<char>() + offset_ * size_of(dtype_));
  }

  /// The values that were put there, after rounding.
  const double* values() const { return values_.data() + offset_; }
  int64_t size() const { return std::ssize(values_) - offset_ - kGuard; }

  /// Multiplies the elements by `scale`, and adds `shift`.
  void rescale(double scale, double shift);

  /// Fills a result with NaN, unless it is to be added to.
  void start(bool accumulate);

  /// Whether it holds these sums of `terms` products, added to its values if it was started so. Each must be
  /// within its own rounding plus `precision` of a typical sum, and nothing may have changed around them.
  Verdict holds(const std::vector<double>& sums, int64_t terms, double precision) const;

  /// What the device holds now: all of the buffer, or only the elements.
  std::vector<double> download() const;
  std::vector<double> elements() const;

 private:
  static constexpr int kGuard = 16;

  void upload();

  Device device_;
  DType dtype_;
  int offset_;
  bool accumulates_ = false;
  std::vector<double> values_;
  Buffer buffer_;
};

struct ConvSums {
  std::vector<double> output, input_gradient, weight_gradient, bias_gradient;
};
ConvSums true_sums(const kernels::ConvShape& shape, const double* input, const double* weight,
                   const double* output_gradient);

/// Of the product's sizes and transpositions.
std::vector<double> true_sums(const kernels::Matmul& product, const double* left, const double* right);

}  // namespace wick::test
