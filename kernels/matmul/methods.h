#pragma once

#include <wick/kernels/matmul/matmul.h>

namespace wick::kernels {

/// Whether oneDNN has instructions for the dtype on this CPU.
bool onednn_computes(DType dtype);

// The CPU's two ways to a product. Neither takes a size of 0.
void onednn_matmul(const Matmul& product);    ///< Needs onednn_computes(dtype).
void portable_matmul(const Matmul& product);  ///< Widens to float32.

}  // namespace wick::kernels
