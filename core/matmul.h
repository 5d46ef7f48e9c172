#pragma once

#include <wick/core/tensor.h>

namespace wick {

/// Writes, or adds, the product of two matrices of one dtype to a dense one of that dtype or of float32.
/// A transposed view is read where it lies. Nothing is checked or recorded.
void multiply_into(const Tensor& result, const Tensor& left, const Tensor& right, bool accumulate = false);

}  // namespace wick
