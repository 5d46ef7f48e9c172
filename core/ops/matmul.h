#pragma once

#include <wick/core/graph/record.h>

namespace wick {

namespace ops {

/// rows[..., depth] × matrix, plus a bias if the fuser has given it one as a third input.
struct Product {
  const char* name;
  DType dtype;          ///< Of the arithmetic's operands, and of the result.
  bool transposed;      ///< Whether the matrix is [columns, depth], as a linear layer's weight is.
  Tensor rows, matrix;  ///< The two as compute() has converted them.

  void list(Attributes& attributes) const { attributes("dtype", dtype); }
  Tensor describe(const Tensors& inputs) const;
  static bool may_wait(const Record& /*record*/) { return true; }
  void compute(const Record& record);
  autograd::Backward derivative(const Record& record) const;
};

}  // namespace ops

/// Writes, or adds, the products of two batches of matrices to a dense batch, of their dtype or of float32.
/// All three have the same leading dimensions, if any. A bias has the result's dtype, and is for one product.
/// A transposed view is read where it lies. Nothing is checked or recorded.
void multiply_into(const Tensor& result, const Tensor& left, const Tensor& right, bool accumulate = false,
                   const Tensor& bias = {});

/// The product of broadcast batches of matrices of one dtype. The result has that dtype, or float32.
Tensor multiply_batches(const Tensor& left, const Tensor& right, DType result_dtype);

}  // namespace wick
