#pragma once

// A product of very few rows, as in generating text, spends its time reading the right factor. So it reads
// that once, in order and in its own dtype, where gemm() would first pack it as floats.

#include <wick/kernels/matmul/gemm.h>

namespace wick::kernels {

/// Whether multiply_few_rows() is the faster way.
bool has_few_rows(const Gemm& product);

/// Computes such a product on all threads. Its result must be dense.
void multiply_few_rows(const Gemm& product);

}  // namespace wick::kernels
