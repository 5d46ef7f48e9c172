#pragma once

// Tensor cores read 16 bytes at a time. So cuBLAS has its fast kernels only for 16-bit products whose
// matrices all start at a multiple of 16 bytes, and have rows of such a length. Other products are run on
// copies that are padded with zeros.
//
// The thresholds for that are estimates, and haven't been timed. A model saves the copies by rounding sizes
// such as its vocabulary up to a multiple of 8.

#include <cstdint>

#include <wick/kernels/matmul/matmul.h>

namespace wick::kernels {

/// Whether a product breaks that rule, and is large enough to repay the copies.
bool is_worth_padding(const Matmul& op);

/// Queues a 16-bit product that isn't empty, in slices if a copy would otherwise take more than `most_bytes`.
void multiply_padded(const Matmul& op, int64_t most_bytes, const Stream& stream);

}  // namespace wick::kernels
