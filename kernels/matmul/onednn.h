#pragma once

#include <wick/kernels/matmul/matmul.h>

namespace wick::kernels {

/// Whether oneDNN has instructions for the dtype on this CPU.
bool onednn_computes(DType dtype);

/// Needs onednn_computes(dtype), and no size of 0.
void onednn_matmul(const Matmul& product);

}  // namespace wick::kernels
